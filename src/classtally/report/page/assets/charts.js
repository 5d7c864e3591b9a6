// Line charts. Legends are plain elements, since Plotly reads its own text as markup.

import { dot, element, heading } from "./parts.js";

const escaped = (text) => text.replace(/[&<>]/g, (symbol) => `&#${symbol.charCodeAt(0)};`);

const themed = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

// Each line is {label, colour, x, y, faint, shape}; a line with no label is a baseline.
export function drawChart(panel, title, detail, lines, axes) {
  panel.hidden = !lines.length;
  if (panel.hidden) return;
  if (!panel.children.length) {
    const plot = element("div", { className: "plot" });
    panel.append(element("h2"), plot, element("div", { className: "legend" }));
    new ResizeObserver(() => plot.offsetWidth && Plotly.Plots.resize(plot)).observe(plot);
  }
  const [head, plot, legend] = panel.children;
  head.replaceWith(heading(title, detail));
  const named = lines.filter((line) => line.label !== undefined);
  legend.replaceChildren(...named.map((line) => element("span", {}, dot(line.colour), line.label)));
  const axis = { gridcolor: themed("--line"), zeroline: false, fixedrange: true, automargin: true };
  const layout = {
    margin: { l: 36, r: 8, t: 4, b: 24 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: themed("--muted"), family: "system-ui, sans-serif", size: 11 },
    showlegend: false,
    xaxis: { ...axis, ...axes.x },
    yaxis: { ...axis, ...axes.y },
  };
  Plotly.react(plot, lines.map(trace), layout, { displayModeBar: false });
}

function trace({ label, colour, x, y, faint, shape }) {
  const isBaseline = label === undefined;
  const isAlone = (value, at) => value !== null && y[at - 1] == null && y[at + 1] == null;
  return {
    x,
    y,
    mode: y.some(isAlone) ? "lines+markers" : "lines",
    marker: { size: 4 },
    opacity: faint ? 0.25 : 1,
    line: {
      color: colour ?? themed("--muted"),
      width: isBaseline ? 1 : 2,
      dash: isBaseline ? "dot" : "solid",
      shape: shape ?? "linear",
    },
    meta: [escaped(label ?? "no skill")],
    hovertemplate: "%{meta[0]}<br>%{x}, %{y:.3f}<extra></extra>",
  };
}

export function timeAxes(lines) {
  const values = lines.flatMap((line) => line.y).filter((value) => value !== null);
  const range = [Math.max(Math.min(1, ...values) - 0.05, -0.01), Math.min(Math.max(0, ...values) + 0.05, 1.01)];
  const times = lines[0]?.x ?? [];
  const tickformat = times.at(-1) - times[0] < 3600e3 ? "%H:%M:%S" : "";
  return { x: { type: "date", nticks: 5, showgrid: false, tickformat }, y: { range } };
}

export function unitAxes(across, up) {
  const axis = (text) => ({ range: [-0.02, 1.02], title: { text, standoff: 6, font: { size: 11 } } });
  return { x: axis(across), y: axis(up) };
}
