// Where a panel's figures fall, in pixels, and where its names go.
const FONT = "system-ui, sans-serif";
const FONT_SIZE = 12;
const MOST_NAMED_ROWS = 120;
const CROWDED_HEIGHT = 440;
const ruler = document.createElement("canvas").getContext("2d");
const numbers = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

function widthOf(text, isBold = false) {
  ruler.font = `${isBold ? "bold " : ""}${FONT_SIZE}px ${FONT}`;
  return ruler.measureText(text).width;
}

const extentOf = (values) => [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
const series125 = (from, to) =>
  Array.from({ length: to - from + 1 }, (_, i) => [1, 2, 5].map((first) => Number(`${first}e${from + i}`))).flat();

function roundValues([least, most], isLog) {
  const decades = isLog ? Math.log10(most / least) : 0;
  if (decades > 1) {
    const every = series125(Math.floor(Math.log10(least)), Math.ceil(Math.log10(most)));
    return every.filter((value, i) => value >= least && value <= most && (decades < 2.6 || i % 3 === 0));
  }
  const power = Math.floor(Math.log10((most - least) / 7));
  const step = series125(power, power + 1).find((each) => (most - least) / each <= 7);
  const first = Math.ceil(least / step);
  return Array.from({ length: Math.floor(most / step) - first + 1 }, (_, i) => (first + i) * step || 0);
}

function domainOf(scale, ends) {
  if (scale.limits) return scale.limits;
  const isLog = scale.kind === "log";
  const places = isLog ? ends.filter((end) => end > 0).map(Math.log) : ends;
  const [least, most] = places.length ? extentOf(places) : [0, 1];
  const margin = 0.07 * (most - least) || (isLog ? 0.3 : 0.1 * Math.abs(most) || 1);
  if (scale.fromZero) return [0, 1.1 * most || 1];
  const domain = [least - margin, most + margin];
  return isLog ? domain.map(Math.exp) : domain;
}

function axisOf(scale, ends, range) {
  const type = scale.kind === "log" ? "log" : "linear";
  const domain = domainOf(scale, ends);
  const along = type === "log" ? (value) => Math.log(Math.max(value, domain[0])) : (value) => value;
  const [start, end] = domain.map(along);
  const share = (value) => Math.max(0, Math.min(1, (along(value) - start) / (end - start)));
  const place = (value) => range[0] + share(value) * (range[1] - range[0]);
  const values = roundValues(domain, type === "log");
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
  const longest = Math.max(0, ...named.map(([row, name]) => widthOf(name, panel.y.bold.includes(row))));
  const above = longest > 0.55 * width && !isCrowded;
  const step = isCrowded ? CROWDED_HEIGHT / rows.length : above ? 32 : 18;
  const middles = new Map(rows.map(([row], i) => [row, (i + (above ? 0.75 : 0.5)) * step]));
  const left = above ? 12 : Math.min(longest, 0.55 * width) + 12;
  return { named, above, step, left, height: rows.length * step, place: (row) => middles.get(row) };
}

const distanceTo = (box, { x, y }) =>
  Math.hypot(Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));

// As on paper: a name stands alone only if its own point is clearly the nearest, or has a line.
function placedNames(named, points, bars, width, height) {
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
    const way = { x: end.x - point.x, y: end.y - point.y };
    const isPassed = (other) => {
      const share = ((other.x - point.x) * way.x + (other.y - point.y) * way.y) / (way.x ** 2 + way.y ** 2);
      const t = Math.min(share, 1);
      return share > 0 && Math.hypot(point.x + t * way.x - other.x, point.y + t * way.y - other.y) < 6;
    };
    if (!isAlone && points.some(isPassed)) return null;
    const cuts = (first, second) => second.some((at) => distanceTo(first, at) < 3);
    if (placed.some((other) => cuts(other, line) || cuts(box, other.line))) return null;
    return { ...box, x, y, line, point, end: isAlone ? null : end };
  }

  const angles = [0, 6, 3, 9, 1, 11, 5, 7, 2, 10, 4, 8].map((hour) => (hour * Math.PI) / 6);
  const tries = [7, 9.5, 18, 30, 46, 66, 90].flatMap((gap) => angles.map((angle) => [gap, angle]));
  const covers = (box) => (bar) =>
    Math.min(bar.x, bar.x2) < box.right && box.left < Math.max(bar.x, bar.x2) &&
    Math.min(bar.y, bar.y2) < box.bottom && box.top < Math.max(bar.y, bar.y2);
  for (const point of named) {
    const free = tries.map(([gap, angle]) => option(point, gap, angle)).filter(Boolean);
    if (free.length) placed.push(free.find((box) => !bars.some(covers(box))) ?? free[0]);
  }
  return placed;
}
