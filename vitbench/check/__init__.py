"""Regression checks: exact metrics first, then paired timing."""
