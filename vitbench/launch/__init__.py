"""Starts workers, here or on Slurm, and collects their records. No torch."""
