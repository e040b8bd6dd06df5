"""Dead letters as JSON Lines that a person can mend, and sending the mended ones again."""
