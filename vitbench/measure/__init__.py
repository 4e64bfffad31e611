"""Counts, memory, timing, telemetry and profiles of any nn.Module."""
