// The list of stored runs: filtering it, and picking two to compare.

import { $, loadFragment, showText } from "./server.js";

const table = $("#runs");
const picked = () => [...table.querySelectorAll("input:checked")].map((box) => box.value);

export async function showRuns() {
  await loadFragment(table, "runs");
  applyFilters();
  // One at a time, and after the list shows: judging a large run takes a moment.
  for (const cell of table.querySelectorAll(".verdict")) {
    if (!cell.isConnected || table.closest("[hidden]")) return;
    await loadFragment(cell, `runs/${cell.dataset.run}/verdict`).catch((error) =>
      showText(cell, error.message),
    );
    applyFilters();
  }
}

function applyFilters() {
  const words = $("#run-filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const verdict = $("#verdict-filter").value;
  for (const row of table.querySelectorAll("tbody tr")) {
    const text = row.textContent.toLowerCase();
    row.hidden =
      !words.every((word) => text.includes(word)) || (verdict && !row.querySelector(`.badge.${verdict}`));
  }
  $("#compare").disabled = picked().length !== 2;
}

for (const place of [$("#run-filter"), $("#verdict-filter"), table])
  place.addEventListener("input", applyFilters);
$("#compare").onclick = () => {
  const [newer, older] = picked();
  location.hash = `#/compare/${older}/${newer}`;
};
