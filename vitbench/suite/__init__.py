"""A YAML suite becomes validated cases and claims. No torch."""
