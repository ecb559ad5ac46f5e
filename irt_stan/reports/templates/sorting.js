// A click on a heading sorts its table: numbers from the highest, text from A, empty cells last.
const collator = new Intl.Collator("en", { numeric: true });
const numberIn = (text) => parseFloat(text.replace(/[,<>]/g, "").replace("\u2212", "-"));
const isEmpty = (text) => text === "" || text === "\u2013";

function sortBy(heading) {
  const table = heading.closest("table");
  const text = (row) => row.cells[heading.cellIndex].textContent.trim();
  const rows = [...table.tBodies[0].rows];
  const filled = rows.filter((row) => !isEmpty(text(row)));
  const numeric = filled.every((row) => !Number.isNaN(numberIn(text(row))));
  const before = heading.getAttribute("aria-sort");
  const sign = (before ? before === "ascending" : numeric) ? -1 : 1;
  const compare = numeric ? (a, b) => numberIn(a) - numberIn(b) : collator.compare;
  filled.sort((a, b) => sign * compare(text(a), text(b)));
  table.tBodies[0].append(...filled, ...rows.filter((row) => isEmpty(text(row))));
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
