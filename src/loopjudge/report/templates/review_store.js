// The person's work: kept in the browser's storage, and exported as CSV.

const byId = (id) => document.getElementById(id);
const review = JSON.parse(byId("review").textContent);

// One key a run, so that two tabs of a page do not overwrite each other's labels.
const STORAGE_PREFIX = `loopjudge/1/${review.storageKey}/`;
const unsaved = new Map();

function recall(key) {
  if (unsaved.has(key)) return unsaved.get(key);
  try {
    return JSON.parse(localStorage.getItem(STORAGE_PREFIX + key));
  } catch {
    return null;
  }
}

function remember(key, value) {
  try {
    localStorage.setItem(STORAGE_PREFIX + key, JSON.stringify(value));
    unsaved.delete(key);
  } catch {
    unsaved.set(key, value);
    byId("unsaved").hidden = false;
  }
}

// `revealed`: this run's verdict is on show. `listed`: all verdicts have been, at some time.
// `sawVerdict`: either was so when the label was chosen.
function workOn(run) {
  return { label: "", note: "", revealed: false, listed: false, sawVerdict: false, ...recall(run.key) };
}

function updateWork(run, changes) {
  remember(run.key, { ...workOn(run), ...changes });
}

function setLabel(run, label) {
  const work = workOn(run);
  if (label === work.label) return;
  const sawVerdict = work.revealed || work.listed;
  updateWork(run, { label, sawVerdict, revealed: work.revealed || label !== "" });
}

function showsAllVerdicts() {
  return recall(`showAll/${review.edition}`) ?? review.showVerdicts;
}

function setShowAllVerdicts(show) {
  remember(`showAll/${review.edition}`, show);
  for (const run of show ? review.runs : []) {
    if (!workOn(run).listed) updateWork(run, { listed: true });
  }
}

function isRevealed(run) {
  return showsAllVerdicts() || workOn(run).revealed;
}

function csvCell(text) {
  // A spreadsheet would run a cell that starts like a formula.
  const risky = /^[\t\r]/.test(text) || /^[=+\-@＝＋－＠]/.test(text.trimStart());
  const safe = risky ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function hasWork(run) {
  const { label, note } = workOn(run);
  return Boolean(label || note);
}

function labelsCsv() {
  const annotator = (recall("annotator") ?? "").trim();
  const rows = [["id", "label", "note", "annotator", "sampling", "saw_verdict", "format"]];
  for (const run of review.runs.filter(hasWork)) {
    const { label, note, sawVerdict } = workOn(run);
    const saw = sawVerdict ? "yes" : "no";
    rows.push([run.id, label, note, annotator, review.sampling, saw, review.format]);
  }
  // Without the byte order mark, Excel reads UTF-8 as its own code page.
  return `\ufeff${rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("")}`;
}

function exportLabels() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([labelsCsv()], { type: "text/csv" }));
  link.download = `${review.name}-labels.csv`;
  link.click();
}
