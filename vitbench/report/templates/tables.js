// Tables follow the view, and the one with every result sorts.
for (const note of document.querySelectorAll(".left-out")) {
  const above = note.previousElementSibling;
  const isEvidence = above.matches("details");
  const parts = isEvidence ? document.querySelectorAll("details[data-cases]") : above.querySelectorAll("tr[data-cases]");
  const about = [...parts].map((part) => [part, part.dataset.cases.split(" ").filter(Boolean).map(Number)]);
  followers.push(() => {
    const left = about.filter(([part, cases]) => (part.hidden = !isShown(cases))).length;
    note.hidden = !left;
    note.textContent = `The view leaves out ${left} of ${about.length} here.`;
  });
}

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  const collator = new Intl.Collator("en", { numeric: true });
  const isEmpty = (cell) => !cell.textContent || cell.classList.contains("gap");

  function sort() {
    const column = headings.findIndex((heading) => heading.textContent === view.sort);
    if (column < 0) return;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", view.descending ? "descending" : "ascending");
    rows.sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      // What was not measured goes last, whichever way the rest is sorted.
      if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b);
      const order = a.dataset.value
        ? a.dataset.value - b.dataset.value
        : collator.compare(a.textContent, b.textContent);
      return view.descending ? -order : order;
    });
    table.tBodies[0].append(...rows);
  }

  for (const heading of headings) {
    heading.addEventListener("click", () => {
      const again = view.sort === heading.textContent;
      change({ sort: heading.textContent, descending: again && !view.descending });
      sort();
    });
  }
  sort();
}

document.querySelectorAll("#results").forEach(makeSortable);
