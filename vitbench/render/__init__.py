"""Results as words, tables and pages."""
