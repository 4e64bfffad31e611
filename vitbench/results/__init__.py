"""Selects, ranks, matches and differences records: data in, data out. No torch."""
