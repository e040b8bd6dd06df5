"""Reports as single HTML pages that open offline."""
