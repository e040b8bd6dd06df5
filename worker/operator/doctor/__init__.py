"""`doctor`: checks what `run` will need, and changes nothing."""
