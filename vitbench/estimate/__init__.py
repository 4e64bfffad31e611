"""`estimate` and `calibrate`: speed on a GPU that is not here. Only tracing a model needs torch."""
