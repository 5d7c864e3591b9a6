// The alerts that stand, other trouble, and the alerts that have ended.

import { amount, clock, counted, element, redraw } from "./parts.js";
import { isSaved } from "./saved.js";

const MOST_LISTED = 5;
const opened = new Set();

const item = (className, title, ...rest) => element("li", { className }, element("b", {}, title), " ", ...rest);

function listed(texts) {
  const more = texts.length - MOST_LISTED;
  return texts.slice(0, MOST_LISTED).join(", ") + (more > 0 ? ` and ${amount(more)} more` : "");
}

// It stays open or shut across refreshes.
function folded(key, summary, ...children) {
  const ontoggle = (event) => (event.target.open ? opened.add(key) : opened.delete(key));
  return element("details", { open: opened.has(key), ontoggle }, element("summary", { key }, summary), ...children);
}

function link(alert, show, place = "") {
  const key = place + JSON.stringify([alert.metric, alert.class, alert.slice, alert.until]);
  const when = alert.until ? `${clock(alert.since)} to ${clock(alert.until)}` : `since ${clock(alert.since)}`;
  return element("button", { key, onclick: () => show(alert) }, element("b", {}, alert.text), ` ${when}`);
}

function fall(alert, show) {
  const button = link(alert, show);
  const others = alert.related.map((each) => element("div", {}, link(each, show, button.key)));
  const summary = `${amount(alert.relatedCount)} related`;
  return element("li", { className: "urgent" }, button, others.length > 0 && folded(`${button.key}+`, summary, ...others));
}

// Gives whether any is urgent.
export function drawAlerts(list, answer, picks, show) {
  const { figures, workers, problems, dropped, ahead, alertCount } = answer;
  const falls = answer.alerts.map((alert) => fall(alert, show));
  const items = falls.slice(0, MOST_LISTED);
  if (alertCount > MOST_LISTED) {
    const rest = element("ul", {}, ...falls.slice(MOST_LISTED));
    items.push(element("li", { className: "urgent" }, folded("rest", `${amount(alertCount - MOST_LISTED)} more alerts`, rest)));
  }
  const stale = workers.filter((worker) => worker.stale).map((worker) => worker.label);
  if (stale.length) {
    const remedy = element("small", {}, "If one is gone for good, delete its file.");
    items.push(item("urgent", `${counted(stale.length, "worker")} not reporting:`, `${listed(stale)}. `, remedy));
  }
  const isUrgent = items.length > 0;
  for (const { file, reason } of problems.slice(0, MOST_LISTED)) items.push(item("notice", `${file}:`, `${reason}.`));
  const others = problems.slice(MOST_LISTED).map((problem) => problem.file);
  if (others.length) items.push(item("notice", "More files with problems:", listed(others)));
  if (dropped) items.push(item("notice", counted(dropped, "row"), "came too late, or too far ahead of the clock, for the window to keep."));
  if (ahead) items.push(item("notice", `${counted(ahead, "row")} ahead of the clock,`, "so not in these figures. Check the worker's clock and time zone."));
  const lacksSlice = figures && picks.has("slice") && figures.slice === null;
  const lacksClass = figures && picks.has("class") && !figures.picked;
  if (isSaved && (lacksSlice || lacksClass)) {
    items.push(item("notice", "This file does not hold that pick.", "Of many classes and slices, only the worst can be picked, one at a time."));
  } else {
    if (lacksSlice) items.push(item("notice", `Slice ${picks.get("slice")} has no rows.`, "Showing all slices."));
    if (lacksClass) items.push(item("notice", `There is no class ${picks.get("class")}.`));
  }
  // A screen reader announces every redraw.
  if (list.textContent !== items.map((each) => each.textContent).join("")) redraw(list, ...items);
  return isUrgent;
}

export function drawOffline(list, answeredAt) {
  const since = answeredAt ? `These figures are from ${clock(answeredAt)}. ` : "";
  list.querySelector("#offline")?.remove();
  list.prepend(Object.assign(item("urgent", "The server does not answer.", `${since}Retrying.`), { id: "offline" }));
}

export function drawWatch(panel, answer, show) {
  const { watching_since: since, closed_alerts: closed, alertCount } = answer;
  panel.hidden = since === null;
  const state = alertCount
    ? "An alert ends when its level is back. To accept an old fall as normal, call dashboard.watch.clear(), or restart the server once the fall has left the window."
    : "No alert stands.";
  const past = closed.map((alert) => element("div", {}, link(alert, show)));
  redraw(panel, `Watching since ${clock(since)}. ${state}`, past.length > 0 && folded("closed", counted(past.length, "closed alert"), ...past));
}
