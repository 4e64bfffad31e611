"""Turns stored records into rows, and selects, ranks, matches and compares those. No torch."""
