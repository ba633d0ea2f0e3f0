// Zoom, move and reset a chart: by its buttons, by keys, and by fingers. Plotly itself zooms to a mouse's drag.
const MOVES = { in: [0.5, 0, 0], out: [2, 0, 0], left: [1, -0.25, 0], right: [1, 0.25, 0], up: [1, 0, 0.25], down: [1, 0, -0.25] };
const KEYS = { "+": "in", "=": "in", "-": "out", ArrowLeft: "left", ArrowRight: "right", ArrowUp: "up", ArrowDown: "down", 0: "reset" };

// Scale the view by `factor` about `centre`, and shift it. The last three are shares of its size.
function moveView(chart, factor, right, up, centre = 0.5) {
  const { xaxis, yaxis, geo } = chart._fullLayout;
  if (geo) {
    const { scale, rotation } = geo.projection;
    const turned = { lon: rotation.lon + (180 * right) / scale, lat: rotation.lat + (180 * up) / scale };
    return Plotly.relayout(chart, { "geo.projection.scale": scale / factor, "geo.projection.rotation": turned });
  }
  const moved = (axis, shift, about) => {
    const [low, high] = axis.range.map((end) => axis.r2l(end));
    const start = low + (high - low) * (about * (1 - factor) + shift);
    return [start, start + (high - low) * factor].map((end) => axis.l2r(end));
  };
  const upright = yaxis.fixedrange ? {} : { "yaxis.range": moved(yaxis, up, 0.5) };
  return Plotly.relayout(chart, { "xaxis.range": moved(xaxis, right, centre), ...upright });
}

function move(chart, name) {
  if (chart.classList.contains("drawn")) name === "reset" ? plot(chart) : moveView(chart, ...MOVES[name]);
}

addEventListener("click", (event) => {
  const name = event.target.dataset?.move;
  if (name) move(event.target.closest("figure").querySelector(".chart"), name);
});
addEventListener("keydown", (event) => {
  const [chart, name] = [event.target, KEYS[event.key]];
  if (!name || !chart.matches?.(".chart.drawn") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (MOVES[name]?.[2] && chart._fullLayout.yaxis?.fixedrange) return; // the page scrolls instead
  event.preventDefault();
  move(chart, name);
});

// Two fingers pinch and slide. One scrolls the page.
let grip;
function gripOf({ touches, target }) {
  const chart = grip?.chart ?? target.closest?.(".chart.drawn");
  if (!chart || touches.length !== 2 || chart._fullLayout.geo) return;
  const [{ clientX: x1, clientY: y1 }, { clientX: x2, clientY: y2 }] = touches;
  const { l, w } = chart._fullLayout._size;
  const middle = ((x1 + x2) / 2 - chart.getBoundingClientRect().left - l) / w;
  return { chart, middle, spread: Math.max(20, Math.hypot(x2 - x1, y2 - y1)) };
}
addEventListener("touchstart", (event) => ([grip, pressed] = [gripOf(event), event.touches[1] ? undefined : pressed]), true);
addEventListener("touchend", () => (grip = undefined), true);
addEventListener("touchmove", (event) => {
  const [before, now] = [grip, gripOf(event)];
  if (!before || !now) return;
  if (event.cancelable) event.preventDefault();
  const factor = before.spread / now.spread;
  moveView(now.chart, factor, factor * (before.middle - now.middle), 0, before.middle);
  grip = now;
}, { capture: true, passive: false });
