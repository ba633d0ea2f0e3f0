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

// Hover gives a value's expected range. That is read from the range's outline, so that the page holds it only once.
function withRange(trace, traces) {
  const outline = traces.find((each) => each.name === "expected range" && each.yaxis === trace.yaxis);
  if (!trace.meta?.format || !outline) return trace;
  const ends = new Map(); // the outline passes each time twice: at the top, and then at the bottom
  outline.x.forEach((time, at) => ends.set(time, [outline.y[at], ...(ends.get(time) ?? [])]));
  const [low, high] = [0, 1].map((end) => `%{customdata[${end}]:${trace.meta.format}}`);
  const hovertemplate = trace.x.map((time) => (ends.has(time) ? `%{y}<br>expected range: ${low} to ${high}` : "%{y}"));
  return { ...trace, hovertemplate, customdata: trace.x.map((time) => ends.get(time)) };
}

async function plot(chart) {
  const { data, layout } = themed(figures.get(chart).json);
  const clear = { paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)" };
  const dragging = isTouch && !layout.geo ? { dragmode: false } : {};
  const settings = { displayModeBar: false, responsive: true, showTips: false, scrollZoom: false, doubleClick: false };
  const template = themed(JSON.stringify(style.template));
  await Plotly.newPlot(chart, data.map((trace) => withRange(trace, data)), { template, ...clear, ...dragging, ...layout }, settings);
  chart.on("plotly_relayout", (changed) => Object.keys(changed).some((key) => key.startsWith("xaxis.range")) && followZoom(chart));
  await dimFilteredOut(chart);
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

// The overview dims the incidents that the filters leave out. Hidden, their groups would look well.
async function dimFilteredOut(chart) {
  if (chart.layout.meta !== "lanes") return;
  const traces = themed(figures.get(chart).json).data;
  const only = (trace, isOut) => trace.x.map((each, at) => (isFilteredOut(trace.customdata[at]) === isOut ? each : null));
  const isDimmed = (trace) => trace.customdata.some((address) => isFilteredOut(address));
  const dimmed = traces.filter(isDimmed).map((trace) => ({ ...trace, x: only(trace, true), opacity: 0.25, showlegend: false }));
  await Plotly.react(chart, [...dimmed, ...traces.map((trace) => ({ ...trace, x: only(trace, false) }))], chart.layout);
}

// After a zoom in time, fit each panel's axis to what is in view. Once few rows are, mark each.
const MOST_MARKED = 120;
function followZoom(chart) {
  const { xaxis } = chart._fullLayout;
  const [first, last] = xaxis.range.map((end) => xaxis.r2l(end));
  const heights = new Map();
  const marks = [];
  for (const points of chart.calcdata) {
    const { trace } = points[0];
    const name = trace.yaxis.replace("y", "yaxis");
    const axis = chart.layout[name];
    if (trace.meta === "marks" || !axis?.fixedrange || axis.tickvals) continue;
    const inView = points.filter(({ x, y }) => x >= first && x <= last && Number.isFinite(y));
    heights.set(name, [...(heights.get(name) ?? []), ...inView.map(({ y }) => y)]);
    if (trace.name === "observed" && trace.mode === "lines" && inView.length <= MOST_MARKED) {
      const [x, y] = [inView.map(({ i }) => trace.x[i]), inView.map(({ y }) => y)];
      const marker = { color: trace.line.color, size: 5 };
      marks.push({ x, y, marker, yaxis: trace.yaxis, mode: "markers", meta: "marks", hoverinfo: "skip", showlegend: false });
    }
  }
  if (!heights.size) return;
  const layout = { ...chart.layout };
  for (const [name, own] of heights) {
    if (!own.length) continue;
    const [low, high] = [own.reduce((a, b) => Math.min(a, b)), own.reduce((a, b) => Math.max(a, b))];
    const room = (high - low || Math.abs(high) || 1) * 0.08;
    layout[name] = { ...layout[name], autorange: false, range: [low - room, high + room] };
  }
  return Plotly.react(chart, [...chart.data.filter((trace) => trace.meta !== "marks"), ...marks], layout);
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
    if (distance < least) [nearest, least] = [address, distance];
  }
  return nearest;
}

// Plotly covers the page during a drag, so clicks are told from the pointer's own events.
// A link is followed only once the click has not become a double one, which resets the zoom.
const DOUBLE_CLICK_MS = 300;
let pressed;
let firstClick;
addEventListener("pointerdown", (event) => (pressed = event.isPrimary && !event.button ? event : undefined), true);
addEventListener("pointerup", (event) => {
  const chart = pressed?.target.closest(".chart.drawn");
  if (!chart || Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) > 5) return;
  if (pressed.target.closest(".legend")) return;
  if (firstClick?.chart === chart) {
    clearTimeout(firstClick.timer);
    firstClick = undefined;
    setTimeout(() => plot(chart)); // after Plotly has ended its own drag
    return;
  }
  const address = linkAt(chart, pressed);
  const timer = setTimeout(() => {
    firstClick = undefined;
    if (!address) return;
    chart.focus({ preventScroll: true }); // for Back to return to
    visit(address);
  }, DOUBLE_CLICK_MS);
  firstClick = { chart, timer };
}, true);
addEventListener("pointermove", (event) => {
  const chart = event.target.closest?.(".chart");
  chart?.classList.toggle("on-link", Boolean(linkAt(chart, event)));
});

darkTheme.addEventListener("change", () => figures.forEach((_, chart) => plot(chart)));
document.addEventListener("toggle", (event) => drawVisible(event.target), true);
