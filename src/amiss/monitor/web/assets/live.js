// Keep the live page up to date, and send what its buttons say.
const REFRESH_MS = 5000;
const READING_MS = 60000; // after a chart or a field is touched, for which the page holds still
const style = {{ style|tojson }};
const isFilteredOut = () => false;
const visit = (address) => location.assign(address);
const byId = (id) => document.getElementById(id);

let startLoading;
const plotlyLoaded = new Promise((resolve) => (startLoading = resolve)).then(
  () => new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src: "plotly.js", onload }))),
);

{% include "charts.js" %}

{% include "zoom.js" %}

function draw() {
  if (document.querySelector(".chart")) startLoading();
  drawVisible(document);
}

function findGroups() {
  const words = byId("find")?.value.toLowerCase() ?? "";
  for (const tile of document.querySelectorAll(".tile")) tile.hidden = !tile.firstChild.textContent.toLowerCase().includes(words);
}

// Put a newer view in place of this one, with the same parts unfolded and the same groups found.
function show(page) {
  const old = byId("view");
  const view = page.getElementById("view");
  const folds = new Map([...old.querySelectorAll("[data-fold]")].map((each) => [each.dataset.fold, each.open]));
  for (const each of view.querySelectorAll("[data-fold]")) each.open = folds.get(each.dataset.fold) ?? each.open;
  const words = byId("find")?.value ?? "";
  const scrolled = byId("groups")?.scrollTop ?? 0;
  for (const chart of figures.keys()) Plotly.purge(chart);
  figures.clear();
  old.replaceWith(view);
  document.title = page.title;
  if (byId("find")) byId("find").value = words;
  findGroups();
  byId("groups")?.scrollTo(0, scrolled);
  draw();
}

let touched = -Infinity;
async function refresh() {
  const address = new URL(location.pathname + location.search, location.origin);
  address.searchParams.set("edition", byId("view").dataset.edition);
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(30000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const isDrawing = document.querySelector(".chart:not([data-figure], .drawn)");
    const isInUse = performance.now() - touched < READING_MS;
    const hasView = Boolean(page.getElementById("view"));
    byId("stale").hidden = response.status === 204 || hasView;
    if (hasView && !isInUse && !isDrawing) show(page);
  } catch {
    byId("stale").hidden = false;
  }
}

async function send(answer, button) {
  const notice = byId("notice");
  button.disabled = true;
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(answer) };
    const response = await fetch(new URL("answer", location.origin + location.pathname), request);
    notice.textContent = await response.text();
    notice.className = response.ok ? "" : "refused";
  } catch {
    notice.textContent = "The monitor does not answer, so this may not have been done.";
    notice.className = "refused";
  }
  notice.hidden = false;
  button.disabled = false;
  touched = -Infinity;
  await refresh();
}

addEventListener("click", ({ target }) => {
  if (target.matches("button[data-answer]")) send(JSON.parse(target.dataset.answer), target);
  if (target.id === "notice") target.hidden = true;
});
addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.target));
  send({ ...JSON.parse(event.target.dataset.answer), ...fields }, event.submitter);
});
for (const name of ["pointerdown", "keydown"]) {
  addEventListener(name, ({ target }) => {
    if (target.closest?.("figure, input, select")) touched = performance.now();
  }, true);
}
addEventListener("input", ({ target }) => target.id === "find" && findGroups());

async function keepUpToDate() {
  if (!document.hidden) await refresh();
  setTimeout(keepUpToDate, REFRESH_MS);
}
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setTimeout(keepUpToDate, REFRESH_MS);
draw();
