"""Whose turn it is, and when to stop. No torch, and no processes: both are behind `Seats`."""
