"""This machine, and all that differs between Linux, macOS and Windows. No torch."""
