"""One run: building it from its settings, the loop, and the machine under it."""
