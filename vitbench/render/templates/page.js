const table = document.getElementById("results");
const filter = document.getElementById("filter");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator("en", { numeric: true });
const isEmpty = (cell) => !cell.textContent || cell.classList.contains("gap");

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const ascending = heading.getAttribute("aria-sort") !== "ascending";
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    rows.sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      // What was not measured goes last, whichever way the rest is sorted.
      if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b);
      const order = a.dataset.value
        ? a.dataset.value - b.dataset.value
        : collator.compare(a.textContent, b.textContent);
      return ascending ? order : -order;
    });
    table.tBodies[0].append(...rows);
  });
});

// On a narrow screen only the first column stays in view, so it repeats the size and the settings.
for (const row of rows) {
  const settings = headings[2]?.textContent === "Settings" ? [row.cells[2].textContent] : [];
  row.cells[0].dataset.case = [row.cells[1].textContent, ...settings].join(", ");
}

const sidesOf = (row) => row.cells[1].textContent.match(/\d+/g);
const sides = new Set(rows.flatMap(sidesOf));

function matches(row, word) {
  // A number that is a size here means that size, and not a part of some name.
  if (sides.has(word)) return sidesOf(row).includes(word);
  const labels = [...row.cells].filter((cell) => !cell.dataset.value).map((cell) => cell.textContent);
  return [row.dataset.keywords, ...labels].join(" ").toLowerCase().includes(word);
}

function applyFilter() {
  const typed = filter.value.toLowerCase().replace(/(\d)\s*(px|pixels)\b/g, "$1");
  const words = typed.replace(/(\d)\s*[x×]\s*(\d)/g, "$1x$2").split(/[\s,]+/);
  for (const row of rows) row.hidden = !words.every((word) => matches(row, word));
  const shown = rows.filter((row) => !row.hidden).length;
  const count = `${shown} of ${rows.length} rows`;
  document.getElementById("shown").textContent = filter.value ? `${count} match “${filter.value}”` : count;
}

filter.addEventListener("input", () => {
  history.replaceState({ filter: filter.value }, "");
  applyFilter();
});

function openLinkedEvidence() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked instanceof HTMLDetailsElement) linked.open = true;
}

addEventListener("hashchange", () => {
  history.replaceState({ filter: filter.value }, "");
  openLinkedEvidence();
});

addEventListener("pageshow", () => {
  filter.value = history.state?.filter ?? "";
  applyFilter();
  openLinkedEvidence();
});

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
