"""The run folder and its rows. No torch."""
