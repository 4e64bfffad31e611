// What the reader chose to see. It lives in the address, so that a view can be linked to.
const data = JSON.parse(document.getElementById("data").textContent);
const asked = new URLSearchParams(location.search);
const view = {
  filter: asked.get("filter") ?? "",
  hidden: new Set(asked.getAll("hide")),
  sort: asked.get("sort"),
  descending: asked.has("descending"),
};
// Whatever must follow the view.
const followers = [];
// The cases behind each key of a legend, by its title.
const casesOfKey = new Map();
let matching = [];
let switchedOff = new Set();

// So that "resnet-50", "ResNet 50" and "resnet50" find one another.
const squashed = (text) => text.normalize("NFKC").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
const searchable = data.cases.map(({ names, tags }) => ({
  text: [...names, ...tags].map(squashed).join(" "),
  tags: new Set(tags.flatMap((tag) => [tag, ...tag.split(" ").filter(isNaN)]).map(squashed)),
}));
const everyTag = new Set(searchable.flatMap(({ tags }) => [...tags]));

function alternativesIn(filter) {
  const typed = filter
    .toLowerCase()
    .replace(/(\d)\s*(px|pixels)\b/g, "$1")
    .replace(/(\d)\s*[x×]\s*(\d)/g, "$1x$2")
    .replace(/\bbatch\s+/g, "batch");
  const wordsOf = (part) => part.split(/[\s,]+/).map(squashed).filter(Boolean);
  return typed.split(/\s+or\s+/).map(wordsOf).filter((words) => words.length);
}

// A word that is a size or a setting here means that, and not a part of some name.
const has = (found, word) => (everyTag.has(word) ? found.tags.has(word) : found.text.includes(word));

// A row or a mark that is about no case always stays.
const isOn = (cases) => !cases.length || cases.some((number) => !switchedOff.has(number));
const isShown = (cases) =>
  !cases.length || cases.some((number) => matching[number] && !switchedOff.has(number));

function show() {
  const alternatives = alternativesIn(view.filter);
  const matches = (found) => alternatives.some((words) => words.every((word) => has(found, word)));
  matching = searchable.map((found) => !alternatives.length || matches(found));
  switchedOff = new Set([...view.hidden].flatMap((title) => [...(casesOfKey.get(title) ?? [])]));
  followers.forEach((follow) => follow());
}

function change(update) {
  Object.assign(view, update);
  show();
  const address = new URL(location);
  const { searchParams } = address;
  for (const key of ["filter", "hide", "sort", "descending"]) searchParams.delete(key);
  if (view.filter) searchParams.set("filter", view.filter);
  view.hidden.forEach((title) => searchParams.append("hide", title));
  if (view.sort) searchParams.set("sort", view.sort);
  if (view.descending) searchParams.set("descending", "");
  history.replaceState(null, "", address);
}

const form = document.getElementById("view");
if (form) {
  const { filter, reset } = form.elements;
  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  filter.value = view.filter;
  filter.addEventListener("input", () => change({ filter: filter.value }));
  reset.addEventListener("click", () => change({ filter: (filter.value = ""), hidden: new Set() }));
  followers.push(() => {
    const shown = data.cases.filter((_, number) => isShown([number])).length;
    const parts = [`${shown.toLocaleString("en")} of ${data.cases.length.toLocaleString("en")} cases`];
    if (view.filter) parts.push(`match “${view.filter}”`);
    if (view.hidden.size) parts.push(`(hidden: ${[...view.hidden].join("; ")})`);
    document.getElementById("shown").textContent = parts.join(" ");
    reset.hidden = !view.filter && !view.hidden.size;
    form.classList.toggle("active", !reset.hidden);
  });
}

function openLinkedEvidence() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked instanceof HTMLDetailsElement) linked.open = true;
}

// A link within the page adds to the browser's history, and going back must not lose the view.
addEventListener("hashchange", () => {
  openLinkedEvidence();
  change({});
});
openLinkedEvidence();

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
