// Where a panel's figures fall, in pixels, and where its names go.
const FONT = "system-ui, sans-serif";
const FONT_SIZE = 12;
const MOST_NAMED_ROWS = 120;
const CROWDED_HEIGHT = 440;
const ruler = document.createElement("canvas").getContext("2d");
const numbers = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

function widthOf(text) {
  ruler.font = `${FONT_SIZE}px ${FONT}`;
  return ruler.measureText(text).width;
}

function domainOf(scale, ends) {
  if (scale.limits) return scale.limits;
  const isLog = scale.kind === "log";
  const places = isLog ? ends.filter((end) => end > 0).map(Math.log) : ends;
  const [least, most] = places.length ? vega.extent(places) : [0, 1];
  const margin = 0.07 * (most - least) || (isLog ? 0.3 : 0.1 * Math.abs(most) || 1);
  if (scale.fromZero) return [0, 1.1 * most];
  const domain = [least - margin, most + margin];
  return isLog ? domain.map(Math.exp) : domain;
}

function axisOf(scale, ends, range) {
  const type = scale.kind === "log" ? "log" : "linear";
  const domain = domainOf(scale, ends);
  const place = vega.scale(type)().domain(domain).range(range).clamp(true);
  const decades = type === "log" ? Math.log10(domain[1] / domain[0]) : 0;
  const isRound = (value) => (decades > 2.6 ? "1" : "125").includes(value.toExponential()[0]);
  const values =
    decades > 0.8 ? place.ticks(20).filter(isRound) : vega.scale("linear")().domain(domain).ticks(5);
  const given = scale.ticks.filter(([value]) => value >= domain[0] && value <= domain[1]);
  const ticks = given.length ? given : values.map((value) => [value, numbers.format(value)]);
  return { type, domain, range, place, ticks };
}

// Ticks that would touch are left out. Those in bold get room first.
function thinned(axis, bold, room) {
  const kept = [];
  const isBold = ([value]) => bold.includes(value);
  for (const tick of [...axis.ticks.filter(isBold), ...axis.ticks.filter((each) => !isBold(each))]) {
    const isClear = (other) =>
      Math.abs(axis.place(tick[0]) - axis.place(other[0])) >= (room(tick[1]) + room(other[1])) / 2;
    if (kept.every(isClear)) kept.push(tick);
  }
  return { ...axis, ticks: kept };
}

// A row for each name that is shown. In a crowd the rows are thin, and only some have a name.
function rowsOf(panel, dots, width) {
  const shown = new Set(dots.map((dot) => dot.y[0]));
  const rows = panel.y.ticks.filter(([row]) => shown.has(row));
  const isCrowded = rows.length > MOST_NAMED_ROWS;
  const count = isCrowded ? CROWDED_HEIGHT / 20 : rows.length;
  const spread = (_, i) => rows[Math.round((i * (rows.length - 1)) / (count - 1 || 1))];
  const named = Array.from({ length: count }, spread);
  const longest = 1.06 * Math.max(0, ...named.map(([, name]) => widthOf(name)));
  const above = longest > 0.55 * width && !isCrowded;
  const step = isCrowded ? CROWDED_HEIGHT / rows.length : above ? 32 : 18;
  const middles = new Map(rows.map(([row], i) => [row, (i + (above ? 0.75 : 0.5)) * step]));
  const left = above ? 12 : Math.min(longest + 10, 0.55 * width);
  return { named, above, step, left, height: rows.length * step, place: (row) => middles.get(row) };
}

const distanceTo = (box, { x, y }) =>
  Math.hypot(Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));

// As on paper: a name stands alone only if its own point is clearly the nearest, or has a line.
function placedNames(named, points, width, height) {
  const placed = [];
  const along = (point, end) =>
    [0.2, 0.4, 0.6, 0.8, 1].map((t) => ({ x: point.x + t * (end.x - point.x), y: point.y + t * (end.y - point.y) }));

  function option(point, gap, angle) {
    const [across, down] = [Math.cos(angle), -Math.sin(angle)];
    const [halfWidth, halfHeight] = [widthOf(point.label) / 2, FONT_SIZE / 2];
    const push = (way) => Math.max(-1, Math.min(1, 2 * way));
    const x = point.x + gap * across + halfWidth * push(across);
    const y = point.y + gap * down + halfHeight * push(down);
    const box = { left: x - halfWidth, right: x + halfWidth, top: y - halfHeight, bottom: y + halfHeight };
    if (box.left < 2 || box.right > width || box.top < 0 || box.bottom > height) return null;
    const overlaps = (other) =>
      box.left < other.right + 4 && other.left < box.right + 4 && box.top < other.bottom + 2 && other.top < box.bottom + 2;
    if (placed.some(overlaps)) return null;
    const isAlone = gap < 10;
    const room = isAlone ? 2 * gap : 8;
    if (points.some((other) => other !== point && distanceTo(box, other) < room)) return null;
    const end = { x: Math.max(box.left, Math.min(point.x, box.right)), y: Math.max(box.top, Math.min(point.y, box.bottom)) };
    const line = isAlone ? [] : along(point, end);
    const cuts = (first, second) => second.some((at) => distanceTo(first, at) < 3);
    if (placed.some((other) => cuts(other, line) || cuts(box, other.line))) return null;
    return { ...box, x, y, line, point, end: isAlone ? null : end };
  }

  const angles = [0, 6, 3, 9, 1, 11, 5, 7, 2, 10, 4, 8].map((hour) => (hour * Math.PI) / 6);
  const tries = [7, 18, 30, 46, 66].flatMap((gap) => angles.map((angle) => [gap, angle]));
  for (const point of named) {
    for (const [gap, angle] of tries) {
      const found = option(point, gap, angle);
      if (found && placed.push(found)) break;
    }
  }
  return placed;
}
