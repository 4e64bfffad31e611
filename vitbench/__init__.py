"""What a vision model really costs, and whether a paper's efficiency claim is true.

Importing this package needs no torch; `count` imports it when called.
"""

from vitbench.api import bench, count, load, plot, run
from vitbench.schema.errors import InputError

__all__ = ["InputError", "bench", "count", "load", "plot", "run"]
