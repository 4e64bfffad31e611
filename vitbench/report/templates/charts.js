// Each picture gives way to a chart that answers the pointer, the keyboard, its legend and the filter.
const MOST_KEYS = 16;
const REACH = 28;
const CROSS = "M-1,-1L1,1M-1,1L1,-1";
const PLAIN_SVG = { mode: "vega", renderer: "svg", actions: false, hover: false, tooltip: false, defaultStyle: false };
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

const keyOf = (series) => series.title.replace(/†$/, "");
const isSeriesOn = (series) => !view.hidden.has(keyOf(series));
const isDotShown = (series, dot) => isSeriesOn(series) && isShown(dot.cases);
const namedSeries = (chart) => chart.panels.flatMap((panel) => panel.series).filter(({ role }) => role === "named");
const casesOf = (series) => [...series.dots, ...series.outOfMemory].flatMap((dot) => dot.cases);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A key's picture. Each part is the attributes of a path.
function swatch(...parts) {
  const make = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    return made;
  };
  const picture = make("svg", { viewBox: "-16 -7 32 14", "aria-hidden": true });
  picture.append(...parts.map((part) => make("path", part)));
  return picture;
}

const stroke = (colour, width, dash = []) => ({ d: "M-15,0H15", stroke: colour, "stroke-width": width, "stroke-dasharray": dash.join(" ") });
const marker = (d, fill, outline, width = 0.2) => ({ d, fill, stroke: outline, "stroke-width": width, transform: "scale(4.2)" });

function toggle(title) {
  const own = casesOfKey.get(title);
  const hidden = new Set(view.hidden);
  if (hidden.has(title) || !isOn([...own])) {
    // Another chart's key may be what hides these cases.
    const sharesCases = (other) => [...(casesOfKey.get(other) ?? [])].some((number) => own.has(number));
    [title, ...[...hidden].filter(sharesCases)].forEach((other) => hidden.delete(other));
  } else {
    hidden.add(title);
  }
  change({ hidden });
}

function legendOf(chart) {
  const named = new Map(namedSeries(chart).map((series) => [series.title, series]));
  const switches = [...(named.size <= MOST_KEYS ? named.values() : [])].map((series) => {
    const look = chart.looks[series.look];
    const line = series.line === "none" || series.dots.length < 2 ? [] : [stroke(look.colour, 1.6, look.dash.map((length) => 1.6 * length))];
    const picture = swatch(...line, marker(look.shape, look.colour, look.ink), marker(look.blank, "#fff", look.ink));
    const button = element("button", { type: "button", onclick: () => toggle(keyOf(series)) }, picture, series.title);
    followers.push(() => button.setAttribute("aria-pressed", isSeriesOn(series) && isOn([...casesOfKey.get(keyOf(series))])));
    return button;
  });
  const plain = new Map();
  for (const panel of chart.panels) {
    for (const { title, colour } of panel.kinds.filter(({ used }) => used)) plain.set(title, stroke(colour, 10));
    for (const { title, dashed } of panel.guides) plain.set(title, stroke("#999", 1, dashed ? [4, 3] : []));
    if (panel.fronts.length) plain.set(panel.frontName, stroke("#d4d4d4", 4));
    if (panel.series.some(({ role }) => role === "crowd")) plain.set("other models", stroke("#bbb", 1));
    if (panel.series.some((series) => series.outOfMemory.length)) plain.set("out of memory", marker(CROSS, "none", "#444", 0.4));
  }
  const keys = [...plain].map(([title, part]) => element("span", {}, swatch(part), title));
  for (const panel of chart.panels.filter(({ fronts }) => fronts.length)) {
    const key = keys.find(({ textContent }) => textContent === panel.frontName);
    followers.push(() => (key.hidden = !frontsOf(panel).length));
  }
  return element("div", { className: "legend" }, ...switches, ...keys);
}

// One panel. Gives its element, and a function that draws it for the present view.
function panelOf(chart, panel) {
  const drawing = element("div");
  const ring = element("div", { className: "ring", hidden: true });
  const tip = element("div", { className: "tip", role: "status", hidden: true });
  const ariaLabel = `Chart of ${panel.y.title || panel.x.title}. The arrow keys move among its marks.`;
  const area = element("div", { className: "marks", tabIndex: 0, role: "group", ariaLabel }, drawing, ring, tip);
  const whole = element("div", { className: "panel" }, element("p", { textContent: panel.title }), area);
  let [drawn, embedded, current] = [null, null, 0];

  function tell(index) {
    const point = drawn?.points[index];
    ring.hidden = tip.hidden = !point;
    if (!point) return;
    current = index;
    tip.replaceChildren(...point.tip.map((line) => element("div", { textContent: line })));
    Object.assign(ring.style, { left: `${point.x}px`, top: `${point.y}px` });
    tip.style.left = "0";
    const left = Math.max(0, Math.min(point.x - tip.offsetWidth / 2, area.clientWidth - tip.offsetWidth));
    const above = point.y - tip.offsetHeight - 14;
    Object.assign(tip.style, { left: `${left}px`, top: `${above < 0 ? point.y + 14 : above}px` });
  }

  function nearest(event) {
    const box = area.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    // A row answers anywhere along its length.
    const gaps = (drawn?.points ?? []).map((point) => Math.hypot((point.x - x) * (drawn.hasRows ? 0.02 : 1), point.y - y));
    const least = gaps.reduce((first, second) => Math.min(first, second), REACH);
    return gaps.indexOf(least);
  }

  area.onpointermove = area.onpointerdown = (event) => tell(nearest(event));
  area.onpointerleave = (event) => event.pointerType === "mouse" && tell(-1);
  area.onfocus = () => area.matches(":focus-visible") && tell(current);
  area.onblur = () => tell(-1);
  area.onkeydown = (event) => {
    if (event.key === "Escape") tell(-1);
    if (!(event.key in STEPS) || !drawn) return;
    event.preventDefault();
    tell(Math.max(0, Math.min(current + STEPS[event.key], drawn.points.length - 1)));
    ring.scrollIntoView({ block: "nearest" });
  };

  async function draw(width) {
    embedded?.finalize();
    drawn = specOf(chart, panel, width);
    current = 0;
    tell(-1);
    const container = element("div");
    embedded = drawn && (await vegaEmbed(container, drawn.spec, PLAIN_SVG));
    keepingPlace(() => {
      whole.hidden = !drawn;
      drawing.replaceChildren(container);
    });
  }

  return { whole, draw };
}

// Charts are drawn one at a time, those in view first, so that the page answers meanwhile.
const waiting = new Map();
let isDrawing = false;

async function drawWaiting() {
  if (isDrawing) return;
  isDrawing = true;
  document.body.ariaBusy = true;
  while (waiting.size) {
    await new Promise((resume) => setTimeout(resume));
    const isInView = (figure) => figure.getBoundingClientRect().bottom > 0;
    const figures = [...waiting.keys()];
    const figure = figures.find(isInView) ?? figures[0];
    const draw = waiting.get(figure);
    waiting.delete(figure);
    await draw().catch(reportError); // its picture stays, and the others are still drawn
  }
  document.body.ariaBusy = isDrawing = false;
}

function enliven(figure) {
  const chart = data.charts[figure.dataset.chart];
  for (const series of namedSeries(chart)) {
    casesOfKey.set(keyOf(series), new Set([...(casesOfKey.get(keyOf(series)) ?? []), ...casesOf(series)]));
  }
  const panels = chart.panels.map((panel) => panelOf(chart, panel));
  const nothing = element("p", { textContent: "No case of this chart is in the view." });
  const live = element("div", { className: "live" }, ...panels.map(({ whole }) => whole), nothing, legendOf(chart));
  figure.prepend(live);
  let width = figure.clientWidth;

  async function draw() {
    width = figure.clientWidth;
    if (!width) return; // it is among evidence that is not open
    for (const panel of panels) await panel.draw(width);
    keepingPlace(() => {
      nothing.hidden = panels.some(({ whole }) => !whole.hidden);
      figure.classList.add("alive");
    });
  }

  function request() {
    waiting.set(figure, draw);
    drawWaiting();
  }

  followers.push(request);
  new ResizeObserver(() => figure.clientWidth !== width && request()).observe(figure);
}

document.querySelectorAll("figure[data-chart]").forEach(enliven);
