"""The parent process of `run`: set-up, one child for each role, and the HTTP port."""
