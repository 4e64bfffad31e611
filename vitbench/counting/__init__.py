"""What can be known of a model without running it on a device."""
