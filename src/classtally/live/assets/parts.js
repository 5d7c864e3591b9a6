// Small pieces of the page. Names reach the document only as text nodes, never as markup.

const COLOURS = [
  "#2f7fe0", "#e8822a", "#1fa37a", "#b45fd0", "#d9508a", "#a08a1c", "#2aa9c4", "#8a7466",
];

export const colourAt = (index) => COLOURS[index % COLOURS.length];

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const heading = (title, detail) => element("h2", {}, title, " ", element("small", {}, detail));

export const amount = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

export const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function decimal(value) {
  if (value === null) return "–";
  return value !== 0 && Math.abs(value) < 0.0005 ? value.toExponential(0) : value.toFixed(3);
}

export function age(seconds) {
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size)} ${unit}`;
  }
  return `${Math.floor(seconds)} s`;
}

export function dot(colour) {
  const node = element("span", { className: "dot" });
  node.style.background = colour ?? "transparent";
  return node;
}

export function figure({ value, baseline, bounds }) {
  const notes = [];
  const poor = value !== null && baseline !== null && value <= baseline && value < 1;
  if (value === null) notes.push("undefined on these rows");
  if (poor) notes.push("no better than no skill");
  if (bounds) notes.push(`binned; within ${bounds.map(decimal).join(" to ")}`);
  const text = (bounds ? "≈" : "") + decimal(value);
  return element("span", { className: poor ? "value bad" : "value", title: notes.join("; ") }, text);
}

export function change({ change: value, notable }, meaning) {
  if (value === null) return element("span", { className: "change" });
  const tone = !notable ? "muted" : value < 0 ? "bad" : "good";
  const size = Math.abs(value).toFixed(3);
  const text = Number(size) ? `${value < 0 ? "▼" : "▲"} ${size}` : size;
  return element("span", { className: `change ${tone}`, title: `change ${meaning}` }, text);
}

export function sparkline(values) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const height = Math.max(high - low, 0.1); // so that noise looks flat
  const steps = values.map((value, at) => {
    if (value === null || values.length < 2) return "";
    const y = 10 - (18 * (value - (low + high) / 2)) / height;
    const point = `${(100 * at) / Math.max(values.length - 1, 1)} ${y}`;
    return values[at - 1] == null ? `M${point}h0` : `L${point}`;
  });
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "spark");
  svg.setAttribute("viewBox", "-1 0 102 20");
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", steps.join(""));
  svg.append(path);
  return svg;
}
