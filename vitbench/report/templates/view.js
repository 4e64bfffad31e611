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
data.cases.forEach(({ keys }, number) => {
  for (const key of keys) casesOfKey.set(key, (casesOfKey.get(key) ?? new Set()).add(number));
});
let matching = [];
let switchedOff = new Set();

// So that "resnet-50", "ResNet 50" and "resnet50" find one another.
const squashed = (text) => text.normalize("NFKC").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
const searchable = data.cases.map(({ names, tags }) => ({
  text: [...names, ...tags].map(squashed).join(" "),
  names: new Set(names.flatMap((name) => [name, name.replace(/^[a-z]+:/, "")]).map(squashed)),
  tags: new Set(tags.flatMap((tag) => [tag, ...tag.split(" ").filter(isNaN)]).map(squashed)),
}));
const everyTag = new Set(searchable.flatMap(({ tags }) => [...tags]));

// Gives lists of words. A case must have every word of one list.
function alternativesIn(filter, between) {
  const wholeName = (_, name) => ` =${squashed(name)} `;
  const typed = filter
    .toLowerCase()
    .replace(/["“”]([^"“”]+)["“”]/g, wholeName)
    .replace(/(\d)\s*(px|pixels)\b/g, "$1")
    .replace(/(\d)\s*[x×]\s*(\d)/g, "$1x$2")
    .replace(/\bbatch\s+/g, "batch");
  const wordOf = (text) => ({ word: squashed(text), isName: text.startsWith("=") });
  const wordsOf = (part) => part.split(/[\s,;]+/).map(wordOf).filter(({ word }) => word);
  return typed.split(between).map(wordsOf).filter((words) => words.length);
}

// A word that is a size or a setting here means that, and not a part of some name.
function has(found, { word, isName }) {
  if (isName) return found.names.has(word);
  return everyTag.has(word) ? found.tags.has(word) : found.text.includes(word);
}

// A comma joins, as in "int8, openvino", unless no case has both, as in "swin, deit".
function matchesOf(filter) {
  const matchesWith = (between) => {
    const alternatives = alternativesIn(filter, between);
    const matches = (found) => alternatives.some((words) => words.every((word) => has(found, word)));
    return searchable.map((found) => !alternatives.length || matches(found));
  };
  const joined = matchesWith(/\s+or\s+/);
  return joined.includes(true) ? joined : matchesWith(/\s+or\s+|[,;]/);
}

// A row or a mark that is about no case always stays.
const isOn = (cases) => !cases.length || cases.some((number) => !switchedOff.has(number));
const isShown = (cases) =>
  !cases.length || cases.some((number) => matching[number] && !switchedOff.has(number));

function show() {
  matching = matchesOf(view.filter);
  switchedOff = new Set([...view.hidden].flatMap((title) => [...(casesOfKey.get(title) ?? [])]));
  keepingPlace(() => followers.forEach((follow) => follow()));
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
  const { filter, exactly, reset } = form.elements;
  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  filter.value = view.filter;
  filter.addEventListener("input", () => change({ filter: filter.value }));
  reset.addEventListener("click", () => change({ filter: (filter.value = ""), hidden: new Set() }));
  exactly.addEventListener("click", () => change({ filter: (filter.value = `"${view.filter.trim()}"`) }));
  followers.push(() => {
    // The others were run only for a claim or a drop, and have no row of their own.
    const listed = data.cases.flatMap(({ isListed }, number) => (isListed ? [number] : []));
    const shown = listed.filter((number) => isShown([number]));
    const named = shown.filter((number) => searchable[number].names.has(squashed(view.filter))).length;
    exactly.hidden = !named || named === shown.length;
    exactly.textContent = `Only ${view.filter}`;
    const parts = [`${shown.length.toLocaleString("en")} of ${listed.length.toLocaleString("en")} cases`];
    if (view.filter) parts.push(`match “${view.filter}”`);
    if (!matching.includes(true)) parts.push("(a case must have every word: put “or” between alternatives)");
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
