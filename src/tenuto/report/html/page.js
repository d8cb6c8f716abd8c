"use strict";
const MOST_UNFOLDED = 20;
const MOST_HIGHLIGHTS = 500;
const [search, trouble, found] = ["search", "trouble", "found"].map((id) => document.getElementById(id));
const rows = [...document.getElementById("rows").children];
let unfolded = [];

function highlight(shown, pattern) {
  const ranges = [];
  for (const row of shown.slice(0, MOST_UNFOLDED)) {
    const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const node = walker.currentNode;
      for (const match of node.data.matchAll(pattern)) {
        unfoldAround(node.parentElement);
        if (ranges.length >= MOST_HIGHLIGHTS) break;
        const range = new Range();
        range.setStart(node, match.index);
        range.setEnd(node, match.index + match[0].length);
        ranges.push(range);
      }
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
}

function unfoldAround(element) {
  for (let fold; (fold = element.closest("details:not([open])")); ) {
    fold.open = true;
    unfolded.push(fold);
  }
}

function filter() {
  const query = search.value.trim();
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  for (const fold of unfolded) fold.open = false;
  unfolded = [];
  CSS.highlights?.clear();
  for (const row of rows) {
    const calm = trouble.checked && !row.matches(".trouble") && !row.querySelector(".trouble");
    row.hidden = calm || (query !== "" && row.textContent.search(pattern) < 0);
  }
  const shown = rows.filter((row) => !row.hidden);
  found.textContent = query || trouble.checked ? `${shown.length} of ${rows.length} rows` : "";
  if (query) highlight(shown, pattern);
}

function show(row) {
  if (!row) return;
  if (row.hidden) {
    search.value = "";
    trouble.checked = false;
    filter();
  }
  row.open = true;
  row.scrollIntoView();
}

function foldAll(open) {
  for (const fold of document.querySelectorAll("#rows details")) fold.open = open;
  unfolded = [];
}

search.addEventListener("input", filter);
trouble.addEventListener("change", filter);
document.getElementById("unfold").addEventListener("click", () => foldAll(true));
document.getElementById("fold").addEventListener("click", () => foldAll(false));
document.addEventListener("click", (event) => {
  const step = event.target.closest("[data-step]")?.dataset.step;
  if (step) show(document.getElementById(`step-${step}`));
});
if (/^#step-\d+$/.test(location.hash)) show(document.getElementById(location.hash.slice(1)));
