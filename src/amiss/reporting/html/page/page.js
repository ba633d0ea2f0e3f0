// Draw each chart when it first shows, in one common style.
const axis = { automargin: true, gridcolor: "#eef0f3", zeroline: false, exponentformat: "SI" };
const template = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 12, color: "#1f2937" },
    margin: { l: 10, r: 10, t: 26, b: 10 },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    hoverlabel: { namelength: -1 },
    xaxis: axis,
    yaxis: axis,
  },
};
const isTouch = matchMedia("(pointer: coarse)").matches; // there, dragging scrolls the page

function drawVisible(root) {
  for (const chart of root.querySelectorAll(".chart")) {
    const source = chart.querySelector("script");
    if (!source || chart.closest("details:not([open])")) continue;
    const { data, layout } = JSON.parse(source.textContent);
    source.remove();
    const dragging = isTouch && !layout.geo ? { dragmode: false } : {};
    const settings = { displayModeBar: false, responsive: true, showTips: false, scrollZoom: false };
    Plotly.newPlot(chart, data, { template, showlegend: true, ...dragging, ...layout }, settings);
  }
}

document.addEventListener("toggle", (event) => drawVisible(event.target), true);
drawVisible(document);
