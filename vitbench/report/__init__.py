"""What people read: words, tables, plots and pages. It needs no torch."""
