"""A dataset's images as pixels, a few at a time, decoded by several threads."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from vitbench.host import resources
from vitbench.subject.datasets.listing import Fetch, Listing
from vitbench.subject.datasets.pixels import Damaged

Ready = TypeVar("Ready")
_AT_ONCE, _MOST_THREADS = 64, 8


def stream(
    listing: Listing, positions: Sequence[int], prepare: Callable[[bytes], Ready], ahead: bool
) -> Iterator[Ready | Damaged]:
    """Yield each position's image. With `ahead`, decoding goes on while the caller works.

    That suits a GPU. On a CPU it would only take cores from the model.
    """

    def ready(fetch: Fetch) -> Ready | Damaged:
        try:
            return prepare(fetch())
        except OSError as error:
            return Damaged(error.strerror or "it cannot be read")
        except Damaged as damage:
            return damage

    fetches, pending = listing.read(positions), list[Iterator[Ready | Damaged]]()
    with ThreadPoolExecutor(min(resources.cores(), _MOST_THREADS)) as pool:
        while some := list(itertools.islice(fetches, _AT_ONCE)):
            pending.append(pool.map(ready, some))
            if len(pending) > ahead:
                yield from list(pending.pop(0))
        yield from itertools.chain(*pending)
