"""From run folders to a page of figures and tables."""
