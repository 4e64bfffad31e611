"""Whose turn it is, when to stop, and every interval. It needs no torch and starts no process."""
