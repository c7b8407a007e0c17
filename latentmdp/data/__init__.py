"""Where batches come from: online replay and datasets, behind one `Source`."""
