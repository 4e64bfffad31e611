"""The files that runtimes load: exported once, quantised, and kept for the rest of the run."""
