"""Builds the objects that a config describes, and checks that they fit together."""
