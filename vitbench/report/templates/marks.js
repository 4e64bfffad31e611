// One panel as a Vega specification. Users' text is only ever data in it, never an expression.
const MOST_NAMES = 30;
const NAMES_IN_A_CROWD = 12;
const MARGIN = { top: 22, right: 14, bottom: 40 };
const BAND_ROW = 11;

const middle = (ends) => ends[0];
const everyEnd = (dots, which) => dots.flatMap((dot) => dot[which] ?? []);
const constants = (values) => Object.fromEntries(Object.entries(values).map(([key, value]) => [key, { value }]));

// A mark for each row. A row's keys are the mark's channels, and `fixed` has the others.
function layer(name, type, rows, fixed = {}) {
  if (!rows.length) return [];
  const fields = Object.fromEntries(Object.keys(rows[0]).map((key) => [key, { field: key }]));
  const mark = { name, type, from: { data: `${name}-rows` }, aria: "description" in rows[0], interactive: false };
  return [{ data: { name: `${name}-rows`, values: rows }, mark: { ...mark, encode: { enter: { ...constants(fixed), ...fields } } } }];
}

const TEXT = { font: FONT, fontSize: FONT_SIZE, baseline: "middle", fill: "#222" };
const pathThrough = (places, steps) =>
  places.map(([x, y], i) => (!i ? `M${x},${y}` : steps ? `H${x}V${y}` : `L${x},${y}`)).join("");

function vegaAxis(name, axis, options) {
  const scales = [
    { name, type: axis.type, domain: axis.domain, range: axis.range, zero: false, nice: false },
    { name: `${name}Words`, type: "ordinal", domain: axis.ticks.map(middle), range: axis.ticks.map(([, text]) => text) },
  ];
  const labels = { update: { text: { scale: `${name}Words`, field: "value" } } };
  return { scales, axis: { scale: name, values: axis.ticks.map(middle), grid: true, encode: { labels }, ...options } };
}

function guidePath(guide, x, y) {
  const [from, level] = guide.start;
  const edge = y.domain[guide.exponent > 0 ? 1 : 0];
  const to = Math.min(guide.end, x.domain[1], from * (edge / level) ** (1 / guide.exponent));
  const ends = [from, to].map((at) => [x.place(at), y.place(level * (at / from) ** guide.exponent)]);
  const isInView = from >= x.domain[0] && to > from && level >= y.domain[0] && level <= y.domain[1];
  return isInView ? [{ path: pathThrough(ends), strokeDash: guide.dashed ? [4, 3] : [] }] : [];
}

// The axes of a panel. A scatter keeps those of all its dots, so that a match is seen in its place.
function frameOf(chart, panel, shown, outerWidth) {
  const dotsOf = (each, keep) => each.series.flatMap((series) => series.dots.filter((dot) => keep(series, dot)));
  const keep = (series, dot) => (chart.layout === "print" ? isSeriesOn(series) && isOn(dot.cases) : isDotShown(series, dot));
  const tooLarge = shown.flatMap((series) => series.outOfMemory);
  const across = [...dotsOf(panel, keep), ...tooLarge];
  let y, left, height;
  if (panel.y.kind === "names") {
    y = rowsOf(panel, [...across, ...panel.bars.filter((bar) => isShown(bar.cases))], outerWidth);
    ({ left, height } = y);
  } else {
    const sharing = chart.layout === "grid" ? chart.panels.filter((each) => each.y.title === panel.y.title) : [panel];
    const ends = everyEnd(sharing.flatMap((each) => dotsOf(each, keep)), "y");
    const isWhole = across.length - tooLarge.length === dotsOf(panel, () => true).length;
    if (isWhole) ends.push(...panel.guides.map((guide) => guide.start[1]));
    height = chart.layout === "stack" ? 130 : Math.min(Math.max(0.66 * outerWidth, 230), 340);
    y = thinned(axisOf(panel.y, ends, [height, tooLarge.length ? 3 * BAND_ROW : 0]), [], () => 18);
    left = chart.layout === "stack" ? 58 : 14 + Math.max(...y.ticks.map(([, text]) => widthOf(text)), 10);
  }
  const width = outerWidth - left - MARGIN.right;
  const room = (text) => (panel.x.kind === "names" ? FONT_SIZE + 2 : widthOf(text) + 8);
  const x = thinned(axisOf(panel.x, everyEnd(across, "x"), [0, width]), panel.x.bold, room);
  return { x, y, left, width, height };
}

function pointsOf(chart, shown, { x, y }) {
  const few = shown.filter((series) => series.dots.length).length <= NAMES_IN_A_CROWD;
  return shown.flatMap((series) =>
    series.dots.map((dot, i) => {
      const isStray = series.role === "crowd" && few && i === series.dots.length - 1;
      const label = dot.label ? dot.label + (dot.marked ? "†" : "") : isStray ? series.title : "";
      const plain = chart.looks[series.look];
      const look = series.role === "crowd" && few ? { ...plain, colour: "#555", ink: "#222" } : plain;
      return { x: x.place(dot.x[0]), y: y.place(dot.y[0]), dot, tip: dot.tip, look, label, series };
    }),
  );
}

const intervalsOf = (points, { x, y }) =>
  points.flatMap(({ dot, look, ...at }) => [
    ...(dot.x.length > 1 ? [{ x: x.place(dot.x[1]), x2: x.place(dot.x[2]), y: at.y, y2: at.y, stroke: look.colour }] : []),
    ...(dot.y.length > 1 ? [{ x: at.x, x2: at.x, y: y.place(dot.y[1]), y2: y.place(dot.y[2]), stroke: look.colour }] : []),
  ]);

function dotLayers(points, frame) {
  const area = points.length > (frame.y.named ? MOST_NAMED_ROWS : frame.width / 8) ? 20 : 64;
  const symbol = (point, shape) => ({ x: point.x, y: point.y, shape, size: area * (point.look.large ? 1.8 : 1), stroke: point.look.ink });
  const dots = points.map((p) => ({ ...symbol(p, p.look.shape), fill: p.look.colour, description: p.tip.join(". ") }));
  const blanks = points.filter((p) => p.look.blank).map((p) => symbol(p, p.look.blank));
  const daggers = points.filter((p) => p.dot.marked && !p.label).map((p) => ({ x: p.x + 5, y: p.y - 6 }));
  return [
    ...layer("intervals", "rule", intervalsOf(points, frame), { strokeWidth: 1.2 }),
    ...layer("dots", "symbol", dots, { strokeWidth: 0.7 }),
    ...layer("blanks", "symbol", blanks, { fill: "#fff", strokeWidth: 0.9 }),
    ...layer("daggers", "text", daggers, { ...TEXT, text: "†" }),
  ];
}

function lineLayers(points) {
  const joined = new Map();
  for (const point of points.filter(({ dot, series }) => !dot.apart && series.line !== "none")) {
    joined.set(point.series, [...(joined.get(point.series) ?? []), point]);
  }
  const lines = [...joined].filter(([, own]) => own.length > 1).map(([series, own]) => ({
    path: pathThrough(own.map(({ x, y }) => [x, y]), series.line === "steps"),
    stroke: own[0].look.colour,
    strokeWidth: series.role === "crowd" ? 0.8 : 1.6,
    strokeDash: own[0].look.dash.map((length) => 1.6 * length),
  }));
  return layer("lines", "path", lines);
}

function nameLayers(points, frame) {
  const named = points.filter((point) => point.label).sort((a, b) => (a.dot.rank ?? 0) - (b.dot.rank ?? 0));
  const tried = named.slice(0, named.length > MOST_NAMES ? NAMES_IN_A_CROWD : MOST_NAMES);
  const placed = placedNames(tried, points, intervalsOf(points, frame), frame.width, frame.height);
  const leaders = placed.filter(({ end }) => end).map(({ point, end }) => ({ x: point.x, y: point.y, x2: end.x, y2: end.y }));
  const texts = placed.map(({ x, y, point }) => ({ x, y, text: point.label, fill: point.look.ink }));
  return [
    ...layer("leaders", "rule", leaders, { stroke: "#555", strokeWidth: 0.6 }),
    ...layer("names", "text", texts, { ...TEXT, align: "center" }),
  ];
}

function rowLayers(panel, { y, left, width }) {
  const names = y.named.map(([row, text]) => ({
    text,
    y: y.place(row) - (y.above ? 14 : 0),
    fontWeight: panel.y.bold.includes(row) ? "bold" : "normal",
  }));
  const where = y.above ? { x: 0, limit: width } : { x: -6, align: "right", limit: left - 8 };
  return [
    ...layer("rows", "rule", y.named.map(([row]) => ({ y: y.place(row) })), { x: 0, x2: width, stroke: "#eee" }),
    ...layer("names", "text", names, { ...TEXT, ...where }),
  ];
}

function barLayers(panel, bars, { x, y }) {
  const half = Math.min(y.step / 2, 7);
  const parts = bars.flatMap((bar) => {
    let sum = 0;
    const part = (length, kind) => ({
      x: x.place(sum),
      x2: x.place((sum += length)),
      y: y.place(bar.y[0]) - half,
      y2: y.place(bar.y[0]) + half,
      fill: panel.kinds[kind].colour,
      description: bar.tip.join(". "),
    });
    return bar.lengths.map(part).filter((each) => each.x2 > each.x);
  });
  return layer("bars", "rect", parts);
}

// They have no value, so they stand in a band above the data.
function outOfMemoryPoints(chart, shown, { x }) {
  const stacked = new Map();
  return shown.flatMap((series) =>
    series.outOfMemory.map(({ x: [at], tip }) => {
      stacked.set(at, (stacked.get(at) ?? -1) + 1);
      return { x: x.place(at), y: ((stacked.get(at) % 3) + 0.5) * BAND_ROW, tip, look: chart.looks[series.look] };
    }),
  );
}

// Which cases would take a hidden one's place depends on intervals that the page does not have.
const frontsOf = (panel) => (panel.onFronts.every(isOn) ? panel.fronts : []);

function backdropLayers(chart, panel, { x, y, height }) {
  const at = ([across, up]) => [x.place(across), y.place(up)];
  const bands = panel.bands.map(([start, end, fill]) => ({ x: x.place(start), x2: x.place(end), fill }));
  const isContext = (series, dot) => chart.layout === "print" && isSeriesOn(series) && isOn(dot.cases) && !isShown(dot.cases);
  const context = panel.series.flatMap((series) => series.dots.filter((dot) => isContext(series, dot)));
  const specks = context.map((dot) => `M${at([dot.x[0], dot.y[0]])}h0`).join("");
  const fronts = frontsOf(panel).map((corners) => ({ path: pathThrough(corners.map(at), true) }));
  return [
    ...layer("bands", "rect", bands, { y: 0, y2: height, fillOpacity: 0.15 }),
    ...layer("guides", "path", panel.guides.flatMap((guide) => guidePath(guide, x, y)), { stroke: "#999", strokeWidth: 0.9 }),
    ...layer("context", "path", specks ? [{ path: specks }] : [], { stroke: "#ddd", strokeWidth: 5, strokeCap: "round" }),
    ...layer("fronts", "path", fronts, { stroke: "#bbb", strokeOpacity: 0.55, strokeWidth: 4 }),
  ];
}

// Gives the specification and the points that can be asked about, or null if nothing is shown.
function specOf(chart, panel, outerWidth) {
  const shown = panel.series.filter(isSeriesOn).map((series) => ({
    ...series,
    dots: series.dots.filter((dot) => isShown(dot.cases)),
    outOfMemory: series.outOfMemory.filter((dot) => isShown(dot.cases)),
  }));
  const bars = panel.bars.filter((bar) => isShown(bar.cases));
  if (!bars.length && !shown.some((series) => series.dots.length + series.outOfMemory.length)) return null;
  const frame = frameOf(chart, panel, shown, outerWidth);
  const { x, y, left, width, height } = frame;
  const hasRows = panel.y.kind === "names";
  const [dots, tooLarge] = [pointsOf(chart, shown, frame), outOfMemoryPoints(chart, shown, frame)];
  const crosses = tooLarge.map((p) => ({ x: p.x, y: p.y, stroke: p.look.colour, description: p.tip.join(". ") }));
  const layers = [
    ...backdropLayers(chart, panel, frame),
    ...(hasRows ? rowLayers(panel, frame) : [...lineLayers(dots), ...nameLayers(dots, frame)]),
    ...barLayers(panel, bars, frame),
    ...dotLayers(dots, frame),
    ...layer("band", "rect", crosses.length ? [{ x2: width }] : [], { x: 0, y: 0, y2: 3 * BAND_ROW, fill: "#f0f0f0" }),
    ...layer("crosses", "symbol", crosses, { shape: CROSS, size: 64, strokeWidth: 2 }),
    ...layer("title", "text", hasRows ? [] : [{ text: panel.y.title }], { ...TEXT, x: 4 - left, y: -13, limit: outerWidth - 8 }),
  ];
  const bottom = MARGIN.bottom + (panel.x.kind === "names" ? 44 : 0);
  // Under the plot's middle, or as near to it as its length allows.
  const titleAt = Math.min(width / 2, width + MARGIN.right - 4 - widthOf(panel.x.title) / 2);
  const isTall = hasRows && height > 500;
  const titles = [height + bottom - 10, ...(isTall ? [10 - MARGIN.bottom] : [])].map((y) => ({ y, text: panel.x.title }));
  layers.push(...layer("across", "text", titles, { ...TEXT, x: titleAt, align: "center" }));
  const upright = panel.x.kind === "names" ? { labelAngle: -90, labelAlign: "right", labelBaseline: "middle", labelFont: "monospace" } : {};
  const axes = [
    vegaAxis("x", x, { orient: "bottom", ...upright }),
    ...(hasRows ? [] : [vegaAxis("y", y, { orient: "left" })]),
    ...(isTall ? [vegaAxis("top", x, { orient: "top", grid: false })] : []),
  ];
  const top = isTall ? MARGIN.bottom : hasRows ? 8 : MARGIN.top;
  const padding = { ...MARGIN, top, left, bottom };
  const type = { labelFont: FONT, labelFontSize: FONT_SIZE };
  const spec = {
    width,
    height,
    padding,
    autosize: "none",
    config: { axis: { ...type, gridColor: "#e8e8e8", aria: false } },
    scales: axes.flatMap(({ scales }) => scales),
    axes: axes.map(({ axis }) => axis),
    data: layers.map((each) => each.data),
    marks: layers.map((each) => each.mark),
  };
  const ofBars = bars.map((bar) => ({ x: width / 2, y: y.place(bar.y[0]), tip: bar.tip }));
  const points = [...dots, ...tooLarge, ...ofBars];
  if (hasRows) points.sort((a, b) => a.y - b.y);
  return { spec, hasRows, points: points.map(({ x, y, tip }) => ({ x: x + left, y: y + top, tip })) };
}
