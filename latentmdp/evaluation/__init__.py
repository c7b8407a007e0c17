"""Scores an agent without changing what it learns."""
