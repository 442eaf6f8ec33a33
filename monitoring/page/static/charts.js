"use strict";

const drawnFigures = new WeakMap();

function drawCharts() {
  for (const chart of document.querySelectorAll("[data-figure]")) {
    const figure = chart.dataset.figure;
    if (drawnFigures.get(chart) === figure) continue;
    drawnFigures.set(chart, figure);
    const { data, layout } = JSON.parse(figure);
    Plotly.react(chart, data, layout, { displayModeBar: false, responsive: true, showTips: false });
  }
}

drawCharts();
