"""Puts together what a folder holds for people: a run's report, a comparison, a profile."""
