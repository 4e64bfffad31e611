"""Where names go, as plain geometry. Every length is in points.

A name stands alone only if its own point is clearly the nearest. Otherwise a line joins the two.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Pair = tuple[float, float]

_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_GAPS = np.array([1.5, 3, 7, 11, 16, 22, 30, 40, 52, 68, 90])
_MOST_GAP_ALONE, _LEAST_LEADER = 4.0, 5.5
#: Between a name and anything else. A name with a leader keeps further from others' points.
_CLEARANCE, _CLEARANCE_WITH_LEADER = 1.0, 3.0
#: What each blemish costs, as points of distance.
_LEADER, _ON_A_LINE, _CROSSES_A_LEADER = 6, 22, 25
#: Of a leader that passes under a name or through a point, where nothing else is left.
_LAST_RESORT = 200
_SAMPLES = 48


class Scene(NamedTuple):
    #: A row of x, y and radius for each point.
    points: Array
    #: Left, bottom, right and top.
    frame: Array
    #: Places along the lines that a name had better not cover.
    strokes: Array


class Place(NamedTuple):
    centre: Pair
    #: Where the line from its point ends, if it needs one.
    leader_end: Pair | None
    covers_a_line: bool


def _distances(centres: Array, half: Array, others: Array) -> Array:
    """Return the distance from each box to each of the other places."""
    outside = np.maximum(np.abs(centres[:, None] - others[None]) - half, 0)
    return np.hypot(outside[..., 0], outside[..., 1])


def _from_leaders(start: Array, ends: Array, others: Array) -> Array:
    """Return the distance from each leader to each of the other places."""
    along, offsets = ends - start, others - start
    share = np.clip(along @ offsets.T / (along**2).sum(axis=1, keepdims=True), 0, 1)
    return np.linalg.norm(offsets[None] - share[..., None] * along[:, None], axis=2)


class _Options:
    """The places that one name could have if it were the only name, cheapest first."""

    def __init__(self, scene: Scene, index: int, size: Pair) -> None:
        self.half, self.point = np.array(size) / 2, scene.points[index, :2]
        radius, others = scene.points[index, 2], np.delete(scene.points, index, axis=0)
        ways = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_GAPS), 1))
        reach = radius + np.repeat(_GAPS, len(_ANGLES))[:, None]
        centres = self.point + ways * reach + self.half * np.clip(2 * ways, -1, 1)
        ends = np.clip(self.point, centres - self.half, centres + self.half)
        to_point = np.linalg.norm(ends - self.point, axis=1)
        gap, to_others = to_point - radius, _distances(centres, self.half, others[:, :2])
        room = (to_others - others[:, 2]).min(axis=1, initial=np.inf)
        # The eye may judge from a name's edge or from its middle, so both must agree.
        from_middle = _distances(centres, np.zeros(2), scene.points[:, :2])
        rival = np.delete(from_middle, index, axis=1).min(axis=1, initial=np.inf)
        alone = (gap < _MOST_GAP_ALONE) & (room > 2 * gap + 3)
        alone &= to_others.min(axis=1, initial=np.inf) > to_point + 2
        alone &= rival > from_middle[:, index] + 1
        usable = (alone & (gap > _CLEARANCE / 2)) | (
            (gap > _LEAST_LEADER) & (room > _CLEARANCE_WITH_LEADER)
        )
        usable &= (centres - self.half > scene.frame[:2] + _CLEARANCE).all(axis=1)
        usable &= (centres + self.half < scene.frame[2:] - _CLEARANCE).all(axis=1)
        centres, ends, alone, gap = (values[usable] for values in (centres, ends, alone, gap))

        # A leader may start inside another's marker, as long as it comes hardly any nearer to that.
        at_the_start = np.linalg.norm(others[:, :2] - self.point, axis=1)
        too_near = np.minimum(others[:, 2] + 1, 0.85 * at_the_start)
        self.passes = (_from_leaders(self.point, ends, others[:, :2]) < too_near).sum(
            axis=1
        ) * ~alone
        self.covers = (_distances(centres, self.half, scene.strokes) == 0).any(axis=1)
        self.centres, self.ends, self.alone = centres, ends, alone
        self.cost = gap + _ON_A_LINE * self.covers + _LEADER * ~alone
        shares = np.linspace(0, 1, _SAMPLES)[None, :, None]
        self.leaders = self.point + shares * (ends - self.point)[:, None]

    def best(self, boxes: Array, leaders: Array, under_a_name: float) -> int | None:
        """Choose the best free place.

        `boxes` has the centre and half size of the names so far, and `leaders` their lines.
        `under_a_name` is the cost of a leader that passes under a name. Through a point is worse.
        """
        cost = self.cost + np.where(self.passes, (1 + self.passes) * under_a_name, 0)
        for box in boxes:
            clash = (np.abs(self.centres - box[:2]) < self.half + box[2:] + _CLEARANCE).all(axis=1)
            through = (np.abs(self.leaders - box[:2]) < box[2:] + _CLEARANCE).all(axis=2)
            cost[clash] = np.inf
            cost[through.any(axis=1) & ~self.alone] += under_a_name
        free = np.flatnonzero(np.isfinite(cost))
        crossed = _distances(self.centres[free], self.half, leaders) < _CLEARANCE
        cost[free[crossed.any(axis=1)]] += under_a_name
        away = leaders[np.linalg.norm(leaders - self.point, axis=1) > _MOST_GAP_ALONE]
        crosses = (_from_leaders(self.point, self.ends[free], away) < _CLEARANCE).any(axis=1)
        cost[free] += _CROSSES_A_LEADER * (crosses & ~self.alone[free])
        return int(cost.argmin()) if np.isfinite(cost).any() else None


def _in_order(
    options: Mapping[int, _Options], order: list[int], under_a_name: float
) -> dict[int, Place]:
    boxes, leaders, placed = np.empty((0, 4)), np.empty((0, 2)), {}
    for index in order:
        choices = options[index]
        if (best := choices.best(boxes, leaders, under_a_name)) is None:
            continue
        boxes = np.vstack([boxes, [*choices.centres[best], *choices.half]])
        end = None
        if not choices.alone[best]:
            leaders, end = np.vstack([leaders, choices.leaders[best]]), tuple(choices.ends[best])
        placed[index] = Place(tuple(choices.centres[best]), end, bool(choices.covers[best]))
    return placed


def arrange(
    scene: Scene, sizes: Mapping[int, Pair], tries: int = 1, insist: bool = False
) -> dict[int, Place]:
    """Place the names that have room, by their point's row. The first of `sizes` choose first.

    In each further try, the names that found no room go to the front. If that is not enough,
    `insist` lets a leader pass under another name, or through a point.
    """
    options = {index: _Options(scene, index, size) for index, size in sizes.items()}
    order, tried = list(sizes), []
    for _ in range(tries):
        tried.append(placed := _in_order(options, order, np.inf))
        if len(placed) == len(sizes):
            break
        order.sort(key=lambda index: index in placed)
    if insist and len(placed) < len(sizes):
        tried.append(_in_order(options, order, _LAST_RESORT))
    return max(tried, key=len)
