// What the keys and buttons do.

let current = review.runs.find((run) => run.key === recall("current")) ?? review.runs[0];

function goTo(run) {
  if (!run) return;
  current = run;
  remember("current", run.key);
  markCurrent(run);
  drawHeader(run);
  drawRun(run);
}

function move(by) {
  const listed = listedRuns();
  goTo(listed[listed.indexOf(current) + by]);
}

function goToUnlabelled() {
  const listed = listedRuns();
  const after = listed.indexOf(current) + 1;
  goTo([...listed.slice(after), ...listed.slice(0, after)].find((run) => !workOn(run).label));
}

function drawWork() {
  drawListItem(current);
  drawHeader(current);
  drawTally();
  if (isRevealed(current)) revealVerdict(current);
}

function choose(label) {
  setLabel(current, label);
  drawWork();
}

function askForVerdict() {
  updateWork(current, { revealed: true });
  drawWork();
}

function drawList() {
  const showAll = showsAllVerdicts();
  byId("show-all").checked = showAll;
  // Filtering by verdict would give the verdicts away.
  byId("verdict-filter").disabled = !showAll;
  if (!showAll) byId("verdict-filter").value = "";
  byId("annotator").value = recall("annotator") ?? "";
  review.runs.forEach(drawListItem);
  drawTally();
}

function filter() {
  applyFilters();
  if (listItems.get(current).hidden) goTo(listedRuns()[0]);
}

// With the run in focus, the arrows scroll it, and Enter does not press a button again.
function focusRun() {
  byId("run").focus({ preventScroll: true });
}

const labelButtons = [...byId("choices").children];
const KEYS = {
  ...Object.fromEntries(labelButtons.map((button, place) => [place + 1, () => button.click()])),
  0: () => choose(""),
  j: () => move(1),
  k: () => move(-1),
  arrowright: () => move(1),
  arrowleft: () => move(-1),
  enter: goToUnlabelled,
  n: () => byId("note").focus(),
  v: askForVerdict,
  t: () => byId("run").scrollTo(0, 0),
  e: exportLabels,
  "/": () => byId("search").focus(),
  "?": () => byId("help").showModal(),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || byId("help").open) return;
  const key = event.key.toLowerCase();
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (key !== "escape" && (key !== "enter" || event.shiftKey)) return;
    focusRun();
  } else if (key === "enter" && event.target.matches("a, button, summary")) {
    return;
  } else if (Object.hasOwn(KEYS, key)) {
    KEYS[key]();
  } else {
    return;
  }
  event.preventDefault();
}

function on(id, type, action) {
  byId(id).addEventListener(type, action);
}

for (const button of labelButtons) {
  button.addEventListener("click", () => choose(button.dataset.label));
}
on("previous", "click", () => move(-1));
on("next", "click", () => move(1));
on("reveal", "click", askForVerdict);
on("export", "click", exportLabels);
on("help-button", "click", () => byId("help").showModal());
on("search", "input", filter);
on("status-filter", "change", filter);
on("verdict-filter", "change", filter);
on("annotator", "input", (event) => remember("annotator", event.target.value));
on("note", "input", (event) => {
  updateWork(current, { note: event.target.value });
  drawListItem(current);
});
on("show-all", "change", (event) => {
  setShowAllVerdicts(event.target.checked);
  drawList();
  applyFilters();
  goTo(current);
});
document.addEventListener("keydown", onKey);
document.addEventListener("click", (event) => {
  followLink(event);
  const byMouse = event.detail > 0;
  if (byMouse && event.target.closest("button, summary")) focusRun();
});
document.addEventListener("change", (event) => event.target.matches("select") && focusRun());
window.addEventListener("storage", () => {
  drawList();
  drawWork();
});
window.addEventListener("beforeunload", (event) => {
  if (review.runs.some((run) => unsaved.has(run.key) && hasWork(run))) event.preventDefault();
});

setShowAllVerdicts(showsAllVerdicts());
buildList(goTo);
drawList();
applyFilters();
goTo(current);
focusRun();
