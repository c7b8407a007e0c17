"""Pictures, videos and probes of runs."""
