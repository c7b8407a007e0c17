"""A stored run, opened again: to score it, draw it, call it from Python or export it."""
