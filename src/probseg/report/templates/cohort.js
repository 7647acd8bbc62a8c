const cards = [...document.querySelectorAll(".case")], byId = (id) => document.getElementById(id);
const marked = () => cards.filter((card) => card.querySelector("input").checked).map((card) => card.dataset.id);
const store = "probseg marks " + location.pathname;

function narrow() {
  const words = byId("search").value.toLowerCase(), rule = byId("filter").value;
  for (const card of cards) card.hidden = !(card.matches(rule) && card.textContent.toLowerCase().includes(words));
}
byId("search").oninput = byId("filter").onchange = narrow;

byId("save").onclick = () => {
  // A spreadsheet would run a cell that starts like a formula, so it gets an apostrophe, as in summary.csv.
  const cell = (id) => '"' + id.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""') + '"';
  const table = new Blob(["\ufeff" + ["id", ...marked().map(cell)].join("\r\n") + "\r\n"], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(table), download: "marked.csv" }).click();
};

byId("cases").onchange = () => {
  byId("count").textContent = marked().length;
  localStorage.setItem(store, JSON.stringify(marked()));
};
const remembered = new Set(JSON.parse(localStorage.getItem(store)));
for (const card of cards) card.querySelector("input").checked = remembered.has(card.dataset.id);
byId("count").textContent = marked().length;
