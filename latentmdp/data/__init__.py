"""Where batches come from: the interface of a source, online replay, and the roll-out loop."""
