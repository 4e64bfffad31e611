"""Why one profiled case takes longer than another: the gap, in parts that add up to it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from vitbench.schema.axes import Frozen
from vitbench.schema.costs import repeated_part, without_numbers
from vitbench.schema.metrics import Quantity
from vitbench.schema.profile import Profile
from vitbench.timing import intervals, ratios

#: A part under this share of the shorter latency is not worth naming, however steady it is.
_LEAST_SHARE = 0.01
_MOSTLY, _MOST_PLACES = 0.7, 2


class GapPart(Frozen):
    kind: str
    slower_seconds: float
    faster_seconds: float
    #: The first less the second, with an interval that holds for all the parts at once.
    seconds: Quantity
    #: Whether it stands out from the noise. Only then has it `modules`, the largest first.
    is_shown: bool
    modules: tuple[str, ...] = ()


class Gap(Frozen):
    slower: str
    faster: str
    seconds: Quantity
    ratio: Quantity
    #: Why either timing is in doubt.
    doubts: tuple[str, ...]
    #: The largest first.
    parts: tuple[GapPart, ...]

    @property
    def is_shown(self) -> bool:
        return self.ratio.low > 1


def _facets(profile: Profile) -> dict[str, str]:
    """Return what may set cases apart, with what a reader would compare first in front."""
    case = profile.case
    settings = {"runtime": ""} | case.settings() | {"runtime": case.runtime}
    asked = f"asked for {profile.asked}"
    return {"label": case.label, **settings, "size": case.size_text, "asked": asked}


def _varying(profiles: Sequence[Profile]) -> list[str]:
    facets = [_facets(profile) for profile in profiles]

    def values(key: str) -> set[str]:  # some models have no attention to set
        return {facet[key] for facet in facets} - ({""} if key == "attention" else set())

    # Cases may all have run alike, as at the one size that a file takes.
    return [key for key in facets[0] if key != "asked" and len(values(key)) > 1] or ["asked"]


def names(profiles: Sequence[Profile]) -> list[str]:
    """Name each profile by what sets it apart."""
    keys = list(dict.fromkeys(["label", *_varying(profiles)]))
    return [", ".join(filter(None, map(_facets(profile).get, keys))) for profile in profiles]


def _pairs(profiles: Sequence[Profile]) -> Iterator[tuple[int, int]]:
    """Set each case against the one most like it of the first model, or else setting, or else size."""
    facets = [_facets(profile) for profile in profiles]
    key = _varying(profiles)[0]
    bases = [n for n, facet in enumerate(facets) if facet[key] == facets[0][key]]
    for number, facet in enumerate(facets):
        if number not in bases:
            alike = {base: len(facets[base].items() & facet.items()) for base in bases}
            yield max(bases, key=alike.__getitem__), number


def _seconds_in_each_process(profile: Profile, kind: str) -> np.ndarray:
    nothing = np.zeros(len(profile.parts[0].shares))
    shares = sum((np.array(part.shares) for part in profile.parts if part.kind == kind), nothing)
    return shares * profile.latency.centre_s


def _by_module(profile: Profile, kind: str) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for part in profile.parts:
        if part.kind == kind:
            seconds[part.module] += part.share * profile.latency.centre_s
    return seconds


def _role(module: str) -> str:
    """Return a name that the same part of another model's block would have too, such as `attn`."""
    return repeated_part(module).rpartition("*.")[2]


def _places(more: Profile, less: Profile, kind: str) -> Iterator[str]:
    """Name the modules that hold most of the time that `more` spends beyond `less`."""
    theirs, ours = _by_module(less, kind), _by_module(more, kind)
    by_role: dict[str, float] = defaultdict(float)
    for sign, by_module in ((1, ours), (-1, theirs)):
        for module, seconds in by_module.items():
            by_role[_role(module)] += sign * seconds
    left = _MOSTLY * sum(by_role.values())
    largest = sorted(by_role, key=by_role.__getitem__, reverse=True)[:_MOST_PLACES]
    is_spread_out = sum(max(by_role[role], 0) for role in largest) < sum(by_role.values()) / 2
    for role in () if is_spread_out else largest:
        excess = {m: s - theirs.get(m, 0) for m, s in ours.items() if _role(m) == role}
        if left <= 0 or not excess:
            return
        left -= by_role[role]
        most = max(excess, key=excess.__getitem__)
        gained = sum(max(seconds, 0) for seconds in excess.values())
        same_place = without_numbers(most)
        alike = [module for module in excess if without_numbers(module) == same_place]
        if excess[most] >= _MOSTLY * gained:
            yield most
        elif sum(excess[module] for module in alike) >= _MOSTLY * gained:
            yield same_place
        else:
            yield repeated_part(most)


def _part(slower: Profile, faster: Profile, kind: str, ratio: Quantity, kinds: int) -> GapPart:
    ours, theirs = (_seconds_in_each_process(profile, kind) for profile in (slower, faster))
    value = float(ours.mean() - theirs.mean())
    error = math.sqrt(sum(side.var(ddof=1) / len(side) for side in (ours, theirs)))
    quantile = intervals.t_quantile(len(ours) + len(theirs) - 2, 1 - 0.05 / kinds)
    # Any doubt about the ratio of the two latencies is in each of their parts too.
    margin = math.hypot(quantile * error, ratio.log_margin * (ours.mean() + theirs.mean()) / 2)
    is_shown = ratio.low > 1 and abs(value) > max(margin, _LEAST_SHARE * faster.latency.centre_s)
    more, less = (slower, faster) if value > 0 else (faster, slower)
    return GapPart(
        kind=kind,
        slower_seconds=ours.mean(),
        faster_seconds=theirs.mean(),
        seconds=Quantity(value, value - margin, value + margin),
        is_shown=is_shown,
        modules=tuple(_places(more, less, kind)) if is_shown else (),
    )


def _gap(named: Sequence[tuple[str, Profile]]) -> Gap:
    (fast_name, faster), (slow_name, slower) = sorted(named, key=lambda n: n[1].latency.centre_s)
    top, bottom = (
        ratios.Figure(p.latency.milliseconds, p.latency.paired) for p in (slower, faster)
    )
    ratio = ratios.ratio(top, bottom, "latency")
    kinds = sorted({part.kind for part in (*slower.parts, *faster.parts)})
    parts = [_part(slower, faster, kind, ratio, len(kinds)) for kind in kinds]
    return Gap(
        slower=slow_name,
        faster=fast_name,
        seconds=Quantity(*((end - 1) * faster.latency.centre_s for end in ratio)),
        ratio=ratio,
        doubts=tuple(f"{name}: {doubt}" for name, profile in named for doubt in profile.doubts),
        parts=tuple(sorted(parts, key=lambda part: -part.seconds.value)),
    )


def between(profiles: Sequence[Profile]) -> list[Gap]:
    named = list(zip(names(profiles), profiles, strict=True))
    return [_gap([named[base], named[other]]) for base, other in _pairs(profiles)]
