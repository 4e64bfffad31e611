"""The fastest way to run one model within a budget of accuracy: a race made of ordinary sweeps."""
