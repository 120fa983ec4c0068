const table = document.getElementById("fits");
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
for (const button of table.querySelectorAll("thead button")) {
  const heading = button.parentElement;
  button.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    table.querySelector("[aria-sort]").removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const fits = [...table.tBodies].map((body) => {
      const cell = body.rows[0].cells[heading.cellIndex];
      return { body, name: cell.textContent, value: parseFloat(cell.dataset.value) };
    });
    // A fit with no value goes last, whichever way the column is sorted.
    fits.sort((a, b) =>
      heading.cellIndex === 0
        ? sign * byName(a.name, b.name)
        : isNaN(a.value) - isNaN(b.value) || sign * (a.value - b.value) || 0);
    const sorted = new DocumentFragment();
    for (const fit of fits) sorted.append(fit.body);
    table.append(sorted);
  });
}
