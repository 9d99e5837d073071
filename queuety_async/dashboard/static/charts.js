// Reads a chart's values out, for a pointer, a finger or the arrow keys.

const STEPS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

function choose(chart, position) {
  const columns = [...chart.querySelectorAll("g")];
  const chosen = columns[Math.max(0, Math.min(position(columns), columns.length - 1))];
  for (const column of columns) column.toggleAttribute("data-chosen", column === chosen);
  chart.closest("figure").querySelector(".reading").textContent = chosen?.firstChild.textContent ?? "";
}

function current(columns) {
  const found = columns.findIndex((column) => column.hasAttribute("data-chosen"));
  return found < 0 ? columns.length - 1 : found;
}

for (const type of ["pointerdown", "pointermove"]) {
  document.addEventListener(type, ({ target, clientX }) => {
    const chart = target.closest?.(".plot svg");
    if (!chart) return;
    const { left, width } = chart.getBoundingClientRect();
    choose(chart, (columns) => Math.floor(((clientX - left) / width) * columns.length));
  });
}

document.addEventListener("focusin", ({ target }) => {
  if (target.matches(".plot svg")) choose(target, current);
});

document.addEventListener("keydown", (event) => {
  if (!event.target.matches(".plot svg") || !(event.key in STEPS)) return;
  event.preventDefault();
  choose(event.target, (columns) => current(columns) + STEPS[event.key]);
});

document.addEventListener("refreshed", () => {
  for (const chart of document.querySelectorAll(".plot svg:has([data-chosen])")) choose(chart, current);
});
