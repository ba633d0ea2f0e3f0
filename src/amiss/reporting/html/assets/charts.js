// Draw each chart when it first shows, in the colours of the system's theme.
// The page gives `style`, `plotlyLoaded`, `visit` and `isFilteredOut`.
const darkTheme = matchMedia("(prefers-color-scheme: dark)");
const isTouch = matchMedia("(pointer: coarse)").matches; // there, dragging scrolls the page
const figures = new Map(); // for each chart that is drawn: its JSON, and its links

async function unpacked(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

function themed(json) {
  return JSON.parse(json, (key, value) => (darkTheme.matches && key.endsWith("color") && style.dark[value]) || value);
}

async function plot(chart) {
  const { data, layout } = themed(figures.get(chart).json);
  const clear = { paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)" };
  const dragging = isTouch && !layout.geo ? { dragmode: false } : {};
  const settings = { displayModeBar: false, responsive: true, showTips: false, scrollZoom: false, doubleClick: false };
  const template = themed(JSON.stringify(style.template));
  await Plotly.newPlot(chart, data, { template, ...clear, ...dragging, ...layout }, settings);
  await hideFilteredOut(chart);
}

async function drawVisible(root) {
  for (const chart of root.querySelectorAll(".chart[data-figure]")) {
    const packed = chart.dataset.figure;
    if (!packed || chart.closest("details:not([open]), [hidden]")) continue;
    delete chart.dataset.figure;
    const [json] = await Promise.all([unpacked(packed), plotlyLoaded]);
    figures.set(chart, { json, links: JSON.parse(json).links });
    await plot(chart);
    chart.classList.add("drawn");
  }
}

// The overview shows only the incidents that pass the filters.
async function hideFilteredOut(chart) {
  if (!chart.data[0].customdata) return;
  const traces = themed(figures.get(chart).json).data;
  for (const trace of traces) trace.x = trace.x.map((each, at) => (isFilteredOut(trace.customdata[at]) ? null : each));
  await Plotly.react(chart, traces, chart.layout);
}

// The address of the band, bar or line under the pointer, or within a finger's width of it.
function linkAt(chart, event) {
  const area = chart.querySelector(".nsewdrag");
  if (!area || !chart.classList.contains("drawn")) return;
  const { xaxis, yaxis, _size: plotted } = chart._fullLayout;
  const frame = chart.getBoundingClientRect();
  const [x, y] = [event.clientX - frame.left - plotted.l, event.clientY - frame.top - plotted.t];
  if (x < 0 || x > plotted.w || y < 0 || y > plotted.h) return;
  let [nearest, least] = [undefined, isTouch ? 16 : 8];
  for (const [address, start, end, lane] of figures.get(chart).links) {
    const across = Math.max(0, xaxis.d2p(start) - x, x - xaxis.d2p(end));
    const distance = Math.hypot(across, lane === null ? 0 : yaxis.d2p(lane) - y);
    if (distance < least && !(lane !== null && isFilteredOut(address))) [nearest, least] = [address, distance];
  }
  return nearest;
}

// Plotly covers the page during a drag, so a click is told from the pointer's own events.
let pressed;
addEventListener("pointerdown", (event) => (pressed = event.isPrimary && !event.button ? event : undefined), true);
addEventListener("pointerup", (event) => {
  const chart = pressed?.target.closest(".chart");
  if (!chart || Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) > 5) return;
  const address = linkAt(chart, pressed);
  if (address) setTimeout(() => visit(address), isTouch ? 50 : 0); // after the tap's own click
}, true);
addEventListener("pointermove", (event) => {
  const chart = event.target.closest?.(".chart");
  chart?.classList.toggle("on-link", Boolean(linkAt(chart, event)));
});

darkTheme.addEventListener("change", () => figures.forEach((_, chart) => plot(chart)));
document.addEventListener("toggle", (event) => drawVisible(event.target), true);
