"""The work behind `vitbench.count` and `vitbench.run`, which the commands share."""
