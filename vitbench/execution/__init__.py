"""Runs cases, each in a process of its own. Only the worker's side imports torch."""
