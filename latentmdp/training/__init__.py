"""The one loop: its ticks, its stops and its health checks."""
