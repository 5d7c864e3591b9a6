// Polls the server and lays out its answer.

import { drawChart, timeAxes, unitAxes } from "./charts.js";
import {
  age, amount, change, colourAt, counted, decimal, element, figure, heading, sparkline,
} from "./parts.js";
import { Ranking, drawConfusion } from "./tables.js";

const POLL_MS = 2000;
const HIDDEN_POLL_MS = 10000;
const PATIENCE_MS = 30000;
const MOST_LISTED = 5;

const byId = (id) => document.getElementById(id);
// The picked slice and class live in the address, so that a link shows what its sender saw.
const picks = new URLSearchParams(location.search);
const classes = new Ranking(byId("classes"), "Classes", "class", "support", (name) => pick("class", name));
const slices = new Ranking(byId("slices"), "Slices", "slice", "rows", (name) => pick("slice", name));

let timer;
let polls = 0;
let drawn;
let answeredAt;
let isPressing = false;

function pick(kind, name) {
  if (picks.get(kind) === name) picks.delete(kind);
  else picks.set(kind, name);
  history.replaceState(null, "", picks.size ? `?${picks}` : location.pathname);
  poll();
}

async function poll() {
  clearTimeout(timer);
  const turn = ++polls;
  let answer;
  try {
    const response = await fetch(`api/page?${picks}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.ok) answer = await response.json();
  } catch {
    // Shown below, and tried again.
  }
  if (turn !== polls) return;
  timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  document.body.classList.toggle("offline", !answer);
  if (!answer) drawOffline();
  else if (!isPressing) draw(answer); // Redrawing under a pressed button would lose the click.
}

function drawOffline() {
  const since = answeredAt ? `These figures are from ${answeredAt}. ` : "";
  byId("alerts").replaceChildren(alertOf("urgent", "The server does not answer.", `${since}Retrying.`));
  byId("clock").textContent = "offline";
  document.title = "offline · classtally";
}

function draw(answer) {
  const { figures, count, workers } = answer;
  answeredAt = new Date().toLocaleTimeString([], { hour12: false });
  const alerts = alertsOf(answer);
  const isUrgent = alerts.some((alert) => alert.className === "urgent");
  document.title = (isUrgent ? "⚠ " : "") + [answer.title, "classtally"].filter(Boolean).join(" · ");
  byId("title").textContent = answer.title || "classtally";
  byId("clock").textContent = `updated ${answeredAt}`;
  byId("count").textContent = counted(count, "row") + periodOf(answer);
  byId("picks").replaceChildren(...[...picks].filter(([kind]) => ["class", "slice"].includes(kind)).map(
    ([kind, name]) => element("button", { className: "pill", onclick: () => pick(kind, name) }, `${kind} ${name} ✕`),
  ));
  if (byId("alerts").textContent !== alerts.map((alert) => alert.textContent).join("")) {
    byId("alerts").replaceChildren(...alerts);
  }
  drawWorkers(workers);
  byId("empty").hidden = count > 0;
  byId("figures").hidden = byId("others").hidden = !count;
  byId("about").textContent = figures ? `${figures.about}.` : "";
  if (!count) return drawEmpty(answer);
  const version = JSON.stringify([figures, `${picks}`]);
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
      : "Figures appear with the first update.";
  }
  byId("empty-title").textContent = title;
  byId("empty-text").textContent = text;
}

const alertOf = (className, title, text) => element("li", { className }, element("b", {}, title), " ", text);

function listed(texts) {
  const more = texts.length - MOST_LISTED;
  return texts.slice(0, MOST_LISTED).join(", ") + (more > 0 ? ` and ${amount(more)} more` : "");
}

function alertsOf({ figures, workers, problems, dropped, ahead }) {
  const alerts = [];
  const worstFall = (kind, rows) => rows
    .filter((row) => row.notable && row.change < 0)
    .sort((a, b) => a.change - b.change)
    .slice(0, 2)
    .map((row) => `${kind} ${row.label} by ${decimal(-row.change)}`);
  const falls = figures ? [...worstFall("class", figures.classes), ...worstFall("slice", figures.slices)] : [];
  if (falls.length) {
    alerts.push(alertOf("urgent", `${figures.lead} fell for ${listed(falls)}`, `${figures.changeMeaning}.`));
  }
  const stale = workers.filter((worker) => worker.stale).map((worker) => worker.name);
  if (stale.length) alerts.push(alertOf("urgent", `${counted(stale.length, "worker")} not reporting:`, listed(stale)));
  for (const { file, reason } of problems.slice(0, MOST_LISTED)) {
    alerts.push(alertOf("notice", `${file}:`, `${reason}.`));
  }
  const others = problems.slice(MOST_LISTED).map((problem) => problem.file);
  if (others.length) alerts.push(alertOf("notice", "More files with problems:", listed(others)));
  if (dropped) alerts.push(alertOf("notice", counted(dropped, "row"), "came too late, or too far ahead of the clock, for the window to keep."));
  if (ahead) alerts.push(alertOf("notice", `${counted(ahead, "row")} ahead of the clock,`, "so not in these figures. Check the worker's clock and time zone."));
  if (figures && picks.has("slice") && figures.slice === null) {
    alerts.push(alertOf("notice", `Slice ${picks.get("slice")} has no rows.`, "Showing all slices."));
  }
  return alerts;
}

function drawWorkers(workers) {
  const inState = (status) => workers.filter((worker) => worker.status === status).length;
  const health = byId("health");
  byId("workers-panel").hidden = health.hidden = !workers.length;
  health.textContent = ["live", "stale", "failed", "finished"]
    .filter(inState).map((status) => `${inState(status)} ${status}`).join(" · ");
  health.className = `pill ${workers.some((worker) => worker.stale) ? "bad" : inState("live") ? "good" : "muted"}`;
  const ordered = [...workers].sort((a, b) => b.stale - a.stale || a.name.localeCompare(b.name, "en", { numeric: true }));
  byId("workers").replaceChildren(...ordered.map((worker) => element(
    "li",
    { className: worker.status, title: worker.name },
    element("b", {}, worker.name),
    element("span", {}, `${worker.status}, ${age(worker.age)} ago`),
    element("small", {}, counted(worker.count, "row") + (worker.runs > 1 ? `, ${worker.runs} runs` : "")),
  )));
}

// Gives the drawn rows their colours, in an order that does not change with their ranks.
function coloured(rows) {
  const chosen = rows.filter((row) => row.drawn).sort((a, b) => a.position - b.position);
  chosen.forEach((row, at) => { row.colour = colourAt(at); });
  return chosen;
}

function drawFigures(figures) {
  byId("headline").replaceChildren(...figures.headline.map((card) => element(
    "div",
    { className: "panel card", title: card.title },
    heading(card.name, card.name === "accuracy" ? "" : figures.average),
    element("div", { className: "figure" }, figure(card), change(card, figures.changeMeaning)),
    element("small", { title: card.rule }, `no skill ${decimal(card.baseline)}`,
      card.skipped > 0 && `; ${amount(card.skipped)} undefined, skipped`),
    sparkline(card.trend),
  )));
  byId("others").textContent = figures.others
    .map(({ name, value, baseline }) => `${name} ${value} (no skill ${baseline})`).join(" · ");

  const lineOf = (kind) => (row) => ({
    ...row,
    faint: picks.has(kind) && picks.get(kind) !== row.name,
  });
  const classLines = coloured(figures.classes).map(lineOf("class"));
  const sliceLines = coloured(figures.slices).map(lineOf("slice"));
  const cardLines = figures.headline.map((card, at) => ({ ...card, label: card.name, colour: colourAt(at) }));
  const times = figures.times.map((time) => new Date(1000 * time));
  const drawTrend = (id, title, rows, total) => {
    const lines = figures.lead && times.length > 1 ? rows.map((row) => ({ ...row, x: times, y: row.trend })) : [];
    const detail = figures.trendMeaning + (rows.length < total ? "; the worst" : "");
    drawChart(byId(id), title, detail, lines, timeAxes(lines));
  };
  drawTrend("headline-trend", "Trend", cardLines, 0);
  drawTrend("class-trend", `${figures.lead} by class`, classLines, figures.classCount);
  drawTrend("slice-trend", `${figures.lead} by slice`, sliceLines, figures.sliceCount);

  classes.show(figures, figures.classes, figures.classCount, picks.get("class"));
  slices.show(figures, figures.slices, figures.sliceCount, figures.slice);
  drawCurves(figures.curves ?? [], classLines);
  drawConfusion(byId("confusion"), figures.confusion, figures.classCount);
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
document.addEventListener("visibilitychange", () => document.hidden || poll());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => { drawn = undefined; });
poll();
