"""The machine under a run: its devices, its threads and its memory."""
