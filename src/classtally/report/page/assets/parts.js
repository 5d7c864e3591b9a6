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

// Replaces the children. Focus stays on the control with the same `key`.
export function redraw(parent, ...children) {
  const key = parent.contains(document.activeElement) ? document.activeElement.key : undefined;
  parent.replaceChildren(...element("div", {}, ...children).childNodes);
  if (key === undefined) return;
  [...parent.querySelectorAll("button, summary")].find((each) => each.key === key)?.focus({ preventScroll: true });
}

export const heading = (title, detail) => element("h2", {}, title, " ", element("small", {}, detail));

export const amount = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

export const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const time = new Date(1000 * seconds);
  const isToday = time.toDateString() === new Date().toDateString();
  return time[isToday ? "toLocaleTimeString" : "toLocaleString"]([], { hourCycle: "h23" });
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

export function figure({ value, bounds, isPoor }) {
  return element("span", { className: isPoor ? "value bad" : "value" }, (bounds ? "≈" : "") + value);
}

export const boundsOf = ({ bounds }) => bounds && element("small", { className: "bounds" }, `within ${bounds}`);

export function change({ change: text, isAlerted }) {
  return element("span", { className: `change ${isAlerted && text.startsWith("▼") ? "bad" : "muted"}` }, text);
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
