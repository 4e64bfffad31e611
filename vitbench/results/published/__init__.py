"""Figures that others published, with their credit. No torch."""
