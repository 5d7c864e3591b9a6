// Polls the server and lays out its answer.

import { drawAlerts, drawOffline, drawWatch } from "./alerts.js";
import { drawChart, timeAxes, unitAxes } from "./charts.js";
import {
  age, amount, boundsOf, change, clock, colourAt, counted, element, figure, heading, redraw, sparkline,
} from "./parts.js";
import { isSaved, savedAnswer } from "./saved.js";
import { Listing, drawComparison, drawConfusion, drawPicked } from "./tables.js";

const POLL_MS = 2000;
const HIDDEN_POLL_MS = 10000;
const SLOW_MS = 4000; // After this the figures are marked stale, though the answer may still come.
const PATIENCE_MS = 60000;

const byId = (id) => document.getElementById(id);
// The picks live in the address, so that a link shows what its sender saw.
const picks = () => new URLSearchParams(location.search);
const asked = new URLSearchParams();
const classes = new Listing(byId("classes"), "class", "support", asked, poll, (name) => toggle("class", name));
const slices = new Listing(byId("slices"), "slice", "rows", asked, poll, (name) => toggle("slice", name));

let timer;
let polls = 0;
let drawn;
let shownClass;
let answeredAt;
let isPressing = false;

// A null takes a pick away.
function pick(changes) {
  const query = picks();
  for (const [kind, name] of Object.entries(changes)) {
    if (name === null) query.delete(kind);
    else query.set(kind, name);
  }
  if (`${query}` !== `${picks()}`) history.pushState(null, "", `${query}` ? `?${query}` : location.pathname);
  poll();
}

function toggle(kind, name) {
  pick({ [kind]: picks().get(kind) === name ? null : name });
}

function showCause(alert) {
  pick({ class: alert.class, slice: alert.slice, by: null });
  scrollTo(0, 0);
}

async function poll() {
  if (isSaved) return draw(savedAnswer(picks(), asked));
  clearTimeout(timer);
  const turn = ++polls;
  timer = setTimeout(markOffline, SLOW_MS);
  let answer;
  try {
    const response = await fetch(`api/page?${picks()}&${asked}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.ok) answer = await response.json();
  } catch {
    // Shown below, and tried again.
  }
  if (turn !== polls) return;
  clearTimeout(timer);
  timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  if (!answer) markOffline();
  else if (!isPressing) draw(answer); // Redrawing under a pressed button would lose the click.
}

function markOffline() {
  document.body.classList.add("offline");
  drawOffline(byId("alerts"), answeredAt);
  byId("clock").textContent = "stale";
  byId("health").hidden = true;
  document.title = "stale · classtally";
}

function draw(answer) {
  const { figures, count, workers } = answer;
  answeredAt = Date.now() / 1000;
  document.body.classList.remove("offline");
  const isUrgent = drawAlerts(byId("alerts"), answer, picks(), showCause);
  drawWatch(byId("watch"), answer, showCause);
  document.title = (isUrgent ? "⚠ " : "") + [answer.title, "classtally"].filter(Boolean).join(" · ");
  byId("title").textContent = answer.title || "classtally";
  byId("clock").textContent = isSaved ? "saved report" : `updated ${clock(answeredAt)}`;
  byId("links").hidden = isSaved;
  const share = figures && figures.slice !== null ? `${amount(figures.count)} of ` : "";
  byId("count").textContent = share + counted(count, "row") + periodOf(answer);
  const labelOf = (kind) => figures?.[kind === "class" ? "picked" : "slice"]?.label;
  redraw(byId("picks"), ...[...picks()].filter(([kind]) => ["class", "slice"].includes(kind)).map(
    ([kind, name]) => element("button", { key: kind, className: "pill", onclick: () => toggle(kind, name) }, `${kind} ${labelOf(kind) ?? name} ✕`),
  ));
  drawWorkers(workers);
  byId("empty").hidden = count > 0;
  byId("figures").hidden = byId("others").hidden = byId("legend").hidden = !count;
  byId("about").textContent = figures ? `${figures.about}.` : "";
  if (!count) return drawEmpty(answer);
  const version = JSON.stringify([figures, `${asked}`]);
  if (version !== drawn) drawFigures(figures);
  drawn = version;
}

function periodOf({ figures, window }) {
  if (!window) return "";
  if (window.until === "now") return ` in the last ${figures.span}`;
  const end = new Date(1000 * window.end).toLocaleString([], { hour12: false });
  return ` in the ${figures.span} up to ${end} (the newest rows)`;
}

function drawEmpty(answer) {
  const { figures, outside } = answer;
  let title = "Waiting for snapshots";
  let text = "Workers appear here once they run ct.Publisher(tally, folder, name=…) on this folder.";
  if (figures) {
    title = answer.window?.until === "now" ? `No rows${periodOf(answer)}` : "No rows yet";
    text = outside
      ? `The workers hold ${counted(outside, "row")} from other times. If traffic is flowing, check their clocks and at=. If labels come late, serve with --until newest.`
      : isSaved ? "" : "Figures appear with the first update.";
  }
  byId("empty-title").textContent = title;
  byId("empty-text").textContent = text;
}

function drawWorkers(workers) {
  const inState = (status) => workers.filter((worker) => worker.status === status).length;
  const health = byId("health");
  byId("workers-panel").hidden = health.hidden = !workers.length;
  health.textContent = ["live", "stale", "failed", "damaged", "finished"]
    .filter(inState).map((status) => `${inState(status)} ${status}`).join(" · ");
  health.className = `pill ${workers.some((worker) => worker.stale) ? "bad" : inState("live") ? "good" : "muted"}`;
  const ordered = [...workers].sort((a, b) => b.stale - a.stale || a.name.localeCompare(b.name, "en", { numeric: true }));
  byId("workers").replaceChildren(...ordered.map((worker) => element(
    "li",
    { className: worker.status },
    element("b", {}, element("bdi", {}, worker.label)),
    element("span", {}, `${worker.status}, ${age(worker.age)} ago`),
    element("small", {}, counted(worker.count, "row") + (worker.runs > 1 ? `, ${worker.runs} runs` : "")),
  )));
}

// Gives the drawn rows their colours, in an order that does not change with their ranks.
function linesOf(listing) {
  const rows = listing?.drawn ?? [];
  const isFaint = (row) => listing.picked !== null && row.position !== listing.picked;
  return rows.map((row, at) => Object.assign(row, { colour: colourAt(at), faint: isFaint(row) }));
}

function drawFigures(figures) {
  byId("headline").replaceChildren(...figures.headline.map((card) => element(
    "div",
    { className: "panel card" },
    heading(card.name, card.name === "accuracy" ? "" : figures.average),
    element("div", { className: "figure" }, figure(card), change(card)),
    element("small", {}, `no skill ${card.baseline}`, card.skipped > 0 && `; ${amount(card.skipped)} undefined, skipped`),
    boundsOf(card),
    card.interval && element("small", { className: "bounds" }, `95% interval ${card.interval}`),
    card.trend.length > 1 && sparkline(card.trend),
  )));
  byId("others").textContent = figures.others
    .map(({ name, value, baseline }) => `${name} ${value} (no skill ${baseline})`).join(" · ");
  const rules = [...new Set(figures.headline.map((card) => card.rule))].map((rule) =>
    `for ${figures.headline.filter((card) => card.rule === rule).map((card) => card.name).join(", ")}, ${rule}`);
  byId("legend").textContent = `No skill means: ${rules.join("; ")}. A red value is no better than that; ≈ marks a binned one.`
    + (figures.changeMeaning && ` ▲ and ▼ are the change ${figures.changeMeaning}.`);

  const [classLines, sliceLines] = [figures.classes, figures.slices].map(linesOf);
  const cardLines = figures.headline.map((card, at) => ({ ...card, label: card.name, colour: colourAt(at) }));
  const times = figures.times.map((time) => new Date(1000 * time));
  const drawTrend = (id, title, rows, total) => {
    const lines = figures.lead && times.length > 1 ? rows.map((row) => ({ ...row, x: times, y: row.trend })) : [];
    const detail = figures.trendMeaning + (rows.length < total ? "; the worst" : "");
    drawChart(byId(id), title, detail, lines, timeAxes(lines));
  };
  const ofClass = figures.picked ? ` of ${figures.picked.label}` : "";
  drawTrend("headline-trend", "Trend", cardLines, 0);
  drawTrend("class-trend", `${figures.lead} by class`, classLines, figures.classes.total);
  drawTrend("slice-trend", `${figures.lead}${ofClass} by slice`, sliceLines, figures.slices?.total);

  const columns = figures.sliceColumns.length ? [{ name: null, label: "all columns" }, ...figures.sliceColumns] : [];
  const browse = columns.map(({ name, label }) => element(
    "button",
    { key: `by ${name}`, className: "pill", ariaPressed: name === figures.column, onclick: () => pick({ by: name, slice: null }) },
    `by ${label}`,
  ));
  drawComparison(byId("comparison"), figures.comparison);
  drawPicked(byId("picked"), figures, (name) => pick({ class: name }));
  classes.show(figures.classes, figures.slice === null ? "Classes" : `Classes in ${figures.slice.label}`);
  slices.show(figures.slices, figures.picked ? `${figures.picked.label} in each slice` : "Slices", ...browse);
  drawCurves(figures.curves ?? [], classLines);
  drawConfusion(byId("confusion"), figures.confusion, figures.classes.total);
  // On a phone, the list that a class is picked from is far below its panel.
  if (figures.picked && figures.picked.name !== shownClass) byId("picked").scrollIntoView({ block: "nearest" });
  shownClass = figures.picked?.name;
}

function drawCurves(curves, classLines) {
  const [roc, pr] = [[], []];
  for (const curve of curves) {
    const { label, colour, faint } = classLines.find((row) => row.position === curve.position);
    roc.push({ label, colour, faint, ...curve.roc });
    pr.push({ label, colour, faint, shape: "hv", ...curve.pr });
    pr.push({ colour, faint, x: [0, 1], y: [curve.prevalence, curve.prevalence] });
  }
  if (curves.length) roc.push({ x: [0, 1], y: [0, 1] });
  drawChart(byId("roc"), "ROC", "dotted: no skill", roc, unitAxes("false positive rate", "true positive rate"));
  drawChart(byId("pr"), "Precision and recall", "dotted: no skill", pr, unitAxes("recall", "precision"));
}

addEventListener("pointerdown", (event) => { isPressing = event.button === 0; });
for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => { isPressing = false; });
addEventListener("popstate", poll);
document.addEventListener("visibilitychange", () => document.hidden || poll());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  drawn = undefined;
  poll();
});
poll();
