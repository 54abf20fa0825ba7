// The run on show.

let latestDrawing = 0;

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).text();
}

async function drawRun(run) {
  const drawing = ++latestDrawing;
  byId("run").ariaBusy = "true";
  const html = await unpack(run.html);
  if (drawing !== latestDrawing) return;
  // Escaped when the page was written. All other text reaches the page through textContent.
  byId("run").innerHTML = html;
  byId("timeline").replaceChildren(byId("run").querySelector(".timeline"));
  byId("run").scrollTop = 0;
  byId("run").ariaBusy = "false";
  if (isRevealed(run)) revealVerdict(run);
}

function revealVerdict(run) {
  // Until it is drawn, what is on show is the run before.
  if (byId("run").ariaBusy === "true") return;
  for (const hidden of byId("run").querySelectorAll("template")) hidden.replaceWith(hidden.content);
  for (const toned of document.querySelectorAll("[data-verdict-label]")) {
    toned.dataset.label = toned.dataset.verdictLabel;
    if (toned.matches("details") && toned.dataset.label === run.verdict) toned.open = true;
  }
}

function drawHeader(run) {
  const { label, note } = workOn(run);
  byId("run-id").textContent = run.title;
  byId("run-size").textContent = run.size;
  byId("note").value = note;
  for (const button of byId("choices").children) {
    button.ariaPressed = String(button.dataset.label === label);
  }
  const revealed = isRevealed(run);
  byId("reveal").hidden = revealed;
  const judge = label && run.verdict ? `Judge ${label === run.verdict ? "agrees" : "differs"}` : "Judge";
  byId("agreement").replaceChildren(...(revealed ? [`${judge}: `, badge(run.verdict, "")] : []));
}

function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  const target = link && byId(link.hash.slice(1));
  if (!target) return;
  event.preventDefault();
  byId("run").querySelector(".cited")?.classList.remove("cited");
  target.classList.add("cited");
  target.open = true;
  target.scrollIntoView();
  byId("run").focus({ preventScroll: true });
}
