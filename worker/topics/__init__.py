"""One app's topics: their names, and how each is read and written."""
