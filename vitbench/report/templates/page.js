const table = document.getElementById("results");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator("en", { numeric: true });

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const ascending = heading.getAttribute("aria-sort") !== "ascending";
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    rows.sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      // What was not measured goes last, whichever way the rest is sorted.
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
      const order = a.dataset.value
        ? a.dataset.value - b.dataset.value
        : collator.compare(a.textContent, b.textContent);
      return ascending ? order : -order;
    });
    table.tBodies[0].append(...rows);
  });
});

document.getElementById("filter").addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const labels = [...row.cells].filter((cell) => !cell.dataset.value);
    const text = labels.map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${rows.length} rows`;
});
