"""DonutWorld's data, encoder, probes and figures. The world itself is in `envs.donut`."""
