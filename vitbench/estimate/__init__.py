"""Speed on a device that is not here, from a model's kernels and that device's profile. No torch."""
