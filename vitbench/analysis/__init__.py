"""Intervals and exact laws. No torch."""
