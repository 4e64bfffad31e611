"""What is stored and shown: cases, records, and the tables of axes and metrics. No torch."""
