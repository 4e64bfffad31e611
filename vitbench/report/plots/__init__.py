"""Results as charts. Builders describe a `Chart`, and `drawing` alone turns one into a figure."""
