
// The grids: row filters, and arrow-key navigation from a single tab stop.

const controls = document.getElementById("controls");
const [reviewerSelect, classSelect] = controls.querySelectorAll("select");
const grids = [...document.querySelectorAll(".grid")].map((container) => ({
  container,
  rows: [...container.querySelectorAll("tbody tr")].map((element) => ({
    element,
    tags: element.dataset.tags.split(" "),
    cellTags: [...element.cells].slice(1).map((cell) => cell.dataset.tags?.split(" ")),
  })),
}));
const isDecoyColumn = [...document.querySelectorAll("#by-flaw thead th")].slice(1).map((cell) => "decoy" in cell.dataset);
const getVisibleButtons = (row) => [...row.querySelectorAll("td:not([hidden]) button")];
let [tabStop, reviewerIndex] = [null, -1]; // -1 selects all reviewers

function setTabStop(button) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = button;
  if (button) button.tabIndex = 0;
}

function matchesFilter(row, filter) {
  if (classSelect.value && row.element.dataset.kind !== classSelect.value) return false;
  const cellTags = reviewerIndex >= 0 ? [row.cellTags[reviewerIndex]] : row.cellTags.filter((_, index) => !isDecoyColumn[index]);
  if (reviewerIndex >= 0 && !cellTags[0]) return false;
  return !filter || row.tags.includes(filter) || cellTags.some((tags) => tags?.includes(filter));
}

function applyFilters() {
  saveFilters(controls);
  if (reviewerIndex !== reviewerSelect.selectedIndex - 1) {
    reviewerIndex = reviewerSelect.selectedIndex - 1;
    for (const cell of document.querySelectorAll(".grid tr > :not(:first-child)")) {
      cell.hidden = reviewerIndex >= 0 && cell.cellIndex - 1 !== reviewerIndex;
    }
  }
  const [filter, gridId] = [getRadioValue("filter"), getRadioValue("rows")];
  const { container, rows } = grids.find((grid) => grid.container.id === gridId);
  for (const row of rows) row.element.hidden = !matchesFilter(row, filter);
  for (const input of controls.querySelectorAll("[name=filter]")) {
    input.nextElementSibling.textContent = rows.filter((row) => matchesFilter(row, input.value)).length;
  }
  const visibleCount = rows.filter((row) => !row.element.hidden).length;
  for (const grid of grids) grid.container.hidden = grid.container !== container || !visibleCount;
  const noun = gridId === "by-flaw" ? "flaws" : "classes";
  document.getElementById("row-count").textContent = `${visibleCount} of ${rows.length} ${noun} shown.`;
  setTabStop(container.querySelector("tr:not([hidden]) td:not([hidden]) button"));
}

function findAdjacentButton(button, key) {
  const [columnIndex, row] = [button.closest("td").cellIndex, button.closest("tr")];
  const siblingProperty = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[key];
  if (!siblingProperty) {
    const buttons = getVisibleButtons(row);
    const index = buttons.indexOf(button);
    return buttons[{ ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: buttons.length - 1 }[key]];
  }
  // A row that this reviewer did not read is entered at another column; otherwise it would be unreachable.
  for (let nextRow = row[siblingProperty]; nextRow; nextRow = nextRow[siblingProperty]) {
    const target = !nextRow.hidden && (nextRow.cells[columnIndex].querySelector("button") ?? getVisibleButtons(nextRow)[0]);
    if (target) return target;
  }
}

for (const { container } of grids) {
  container.addEventListener("keydown", (event) => {
    if (!event.target.matches("button") || event.altKey || event.metaKey || !/^(Arrow|Home|End)/.test(event.key)) return;
    event.preventDefault();
    findAdjacentButton(event.target, event.key)?.focus();
  });
  container.addEventListener("focusin", (event) => event.target.matches("button") && setTabStop(event.target));
  container.addEventListener("click", (event) => {
    const cell = event.target.closest("button")?.parentElement;
    if (!cell) return;
    if (container.id === "by-flaw") return openCell(data.flaws[cell.parentElement.sectionRowIndex], cell.cellIndex - 1);
    classSelect.value = cell.parentElement.dataset.kind;
    controls.querySelector("[value=by-flaw]").checked = true;
    applyFilters();
    tabStop?.focus();
  });
}
controls.addEventListener("change", (event) => {
  if (event.target.value === "by-class") classSelect.value = "";
  applyFilters();
});
restoreFilters(controls);
applyFilters();
