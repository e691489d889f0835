// Draws every figure of the page in one style.
{
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#475569" };
  const axis = { gridcolor: "#eef1f6", zeroline: false, automargin: true, fixedrange: true, ticklabelstandoff: 6, tickangle: 0 };
  for (const element of document.querySelectorAll("[data-figure]")) {
    const { data, layout } = JSON.parse(element.dataset.figure);
    element.style.height = `${layout.height ?? 300}px`;
    Plotly.newPlot(
      element,
      data,
      {
        font,
        margin: { l: 8, r: 12, t: 8, b: 8 },
        showlegend: false,
        legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
        ...layout,
        height: undefined,
        xaxis: { ...axis, ...layout.xaxis },
        yaxis: { ...axis, ...layout.yaxis },
      },
      { responsive: true, displayModeBar: false },
    );
  }
}
