"""Tables, plots and pages, from a run folder alone: no torch and no network."""
