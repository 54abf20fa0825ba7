// The list of runs, and its filters.

const listItems = new Map();

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function badge(label, prefix) {
  const made = element("span", "badge", prefix + (review.names[label] ?? "no verdict"));
  made.dataset.label = label ?? "";
  return made;
}

function buildList(onChoose) {
  for (const run of review.runs) {
    const item = element("li", "");
    const button = element("button", "");
    button.tabIndex = -1;
    button.title = `${run.title}\n${run.task}`;
    button.append(element("span", "name", run.title), element("span", "marks"));
    button.addEventListener("click", () => onChoose(run));
    item.append(button);
    byId("runs").append(item);
    listItems.set(run, item);
  }
}

function drawListItem(run) {
  const { label, note } = workOn(run);
  const steps = `${run.steps} step${run.steps === 1 ? "" : "s"}`;
  const marks = [element("span", "muted", note ? `${steps} ✎` : steps)];
  if (label) marks.push(badge(label, "you: "));
  if (isRevealed(run) && run.verdict !== label) marks.push(badge(run.verdict, "judge: "));
  listItems.get(run).querySelector(".marks").replaceChildren(...marks);
}

function drawTally() {
  const labelled = review.runs.filter((run) => workOn(run).label).length;
  byId("tally").textContent = `${labelled} of ${review.runs.length} labelled`;
  byId("progress").value = labelled;
}

function hasStatus(run, label, status) {
  switch (status) {
    case "":
      return true;
    case "unlabelled":
      return !label;
    case "labelled":
      return Boolean(label);
    case "disagree":
      return Boolean(label && run.verdict) && label !== run.verdict;
    default:
      return label === status;
  }
}

// Not run when a label changes: the run stays listed while its verdict is read.
function applyFilters() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const status = byId("status-filter").value;
  const verdict = byId("verdict-filter").value;
  for (const [run, item] of listItems) {
    const { label, note } = workOn(run);
    const text = `${run.id} ${run.task} ${note}`.toLowerCase();
    item.hidden = !(
      words.every((word) => text.includes(word)) &&
      hasStatus(run, label, status) &&
      (!verdict || verdict === (run.verdict ?? "none"))
    );
  }
  const count = listedRuns().length;
  byId("match-count").textContent = `${count} run${count === 1 ? "" : "s"}`;
}

function listedRuns() {
  return review.runs.filter((run) => !listItems.get(run).hidden);
}

function markCurrent(run) {
  byId("runs").querySelector("[aria-current]")?.removeAttribute("aria-current");
  listItems.get(run).setAttribute("aria-current", "true");
  listItems.get(run).scrollIntoView({ block: "nearest" });
}
