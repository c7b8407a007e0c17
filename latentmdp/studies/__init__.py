"""Many runs at once: planning them, starting them here or on Slurm, and following them."""
