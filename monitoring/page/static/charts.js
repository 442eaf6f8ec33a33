"use strict";

const drawnFigures = new WeakMap();
const byTouch = matchMedia("(pointer: coarse)").matches;

// Returns whether there is a chart that could not be drawn, for want of its script.
function drawCharts() {
  const charts = document.querySelectorAll("[data-figure]");
  for (const chart of charts) {
    chart.classList.toggle("undrawn", !window.Plotly);
    if (window.Plotly && drawnFigures.get(chart) !== chart.dataset.figure) draw(chart);
  }
  return charts.length > 0 && !window.Plotly;
}

function draw(chart) {
  const { data, layout } = JSON.parse(chart.dataset.figure);
  if (layout.dragmode && byTouch) {
    // Dragging must stay free to scroll the page, so a finger zooms with a slider.
    layout.dragmode = false;
    layout.xaxis.rangeslider = { thickness: 0.08 };
    layout.xaxis.title.standoff = 0;
  }
  Plotly.react(chart, data, layout, { displayModeBar: false, responsive: true, showTips: false });
  if (!drawnFigures.has(chart)) chart.on("plotly_afterplot", () => makeScalable(chart));
  drawnFigures.set(chart, chart.dataset.figure);
  makeScalable(chart);
}

// Plotly can't redraw while a page is being printed. With a viewBox, the style sheet can fit it to the paper.
function makeScalable(chart) {
  for (const svg of chart.querySelectorAll(".main-svg[width]")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
}

drawCharts();
