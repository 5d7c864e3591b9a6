// The lists of classes and slices, the picked class, and the confusion matrix.

import { amount, boundsOf, change, dot, element, figure, heading, redraw, sparkline } from "./parts.js";

// The server searches, sorts and pages it. `asked` is the query that tells it how.
export class Listing {
  constructor(panel, noun, sizeColumn, asked, poll, pick) {
    Object.assign(this, { panel, noun, sizeColumn, asked, poll, pick });
    const label = `Find a ${noun}`;
    const oninput = () => this.#ask({ find: this.search.value, page: 1 });
    this.search = element("input", { type: "search", placeholder: label, ariaLabel: label, oninput });
    this.head = element("div");
    this.table = element("table", { className: "ranking" });
    this.foot = element("div", { className: "pager" });
    const bar = element("div", { className: "bar" }, this.head, this.search);
    panel.append(bar, element("div", { className: "scroll" }, this.table), this.foot);
  }

  #ask(changes) {
    for (const [name, value] of Object.entries(changes)) this.asked.set(`${this.panel.id}.${name}`, value);
    this.poll();
  }

  show(listing, title, ...controls) {
    this.panel.hidden = !listing;
    if (!listing) return;
    const { rows, total, held = total, found, page, pages } = listing;
    const sort = this.asked.get(`${this.panel.id}.sort`) ?? "";
    const columns = this.#columns(listing);
    const header = ({ name, key }) => {
      if (!key) return element("th", {}, name);
      const [ariaSort, next] = sort === key ? ["ascending", `-${key}`] : sort === `-${key}` ? ["descending", ""] : [null, key];
      const onclick = () => this.#ask({ sort: next, page: 1 });
      return element("th", { ariaSort }, element("button", { key: `sort ${key}`, onclick }, name));
    };
    const line = (row) => element(
      "tr",
      { className: row.position === listing.picked ? "picked" : "", onclick: () => this.pick(row.name) },
      ...columns.map((column, at) => element(at ? "td" : "th", {}, ...column.cell(row))),
    );
    const head = element("thead", {}, element("tr", {}, ...columns.map(header)));
    redraw(this.table, head, element("tbody", {}, ...rows.map(line)));
    const detail = `${sort ? "" : "most surely worst first; "}no-skill baselines in small print`;
    redraw(this.head, heading(`${title} (${held < total ? `the worst ${amount(held)} of ` : ""}${amount(total)})`, detail), ...controls);
    this.search.hidden = pages === 1 && !this.search.value;
    const turn = (key, to) => element("button", { key, ariaDisabled: to < 1 || to > pages, onclick: () => this.#ask({ page: to }) }, key);
    const pager = pages > 1 ? [turn("Previous", page - 1), `page ${amount(page)} of ${amount(pages)}`, turn("Next", page + 1)] : [];
    redraw(this.foot, ...(found ? pager : [`No ${this.noun} matches.`]));
  }

  #columns({ columns, drawn, picked }) {
    const metrics = columns.map((name, at) => ({
      name,
      key: name,
      cell: ({ cells }) => [figure(cells[at]), element("small", {}, cells[at].baseline), boundsOf(cells[at])],
    }));
    const course = drawn[0].trend.length < 2 ? [] : [
      { name: "change", key: "change", cell: (row) => [change(row)] },
      { name: "trend", cell: (row) => [sparkline(row.trend)] },
    ];
    const name = (row) => [element(
      "button",
      { key: `row ${row.name}`, ariaPressed: row.position === picked, className: row.isAlerted ? "alerted" : "" },
      dot(drawn.find((each) => each.position === row.position)?.colour),
      element("bdi", {}, row.label),
    )];
    return [
      { name: this.noun, key: "name", cell: name },
      ...(metrics.length ? [metrics[0], ...course, ...metrics.slice(1)] : []),
      { name: this.sizeColumn, key: "size", cell: (row) => [row.size] },
    ];
  }
}

export function drawPicked(panel, { picked, classes, slice }, pick) {
  panel.hidden = !picked;
  if (!picked) return;
  const own = picked.cells.map((cell, at) => element(
    "div", {}, element("b", {}, classes.columns[at]), figure(cell), element("small", {}, `no skill ${cell.baseline}`), boundsOf(cell),
  ));
  const partners = (title, several) => element("div", {}, element("h2", {}, title), ...several.map((each) => element(
    "div",
    {},
    element("button", { key: title + each.name, onclick: () => pick(each.name) }, element("bdi", {}, each.label)),
    element("small", {}, ` ${each.share} (${each.count})`),
  )), !several.length && element("small", {}, "no other class"));
  redraw(
    panel,
    heading(`Class ${picked.label}`, `support ${picked.size}${slice === null ? "" : ` in ${slice.label}`}`),
    element("div", { className: "own" }, ...own),
    picked.partners && element(
      "div",
      { className: "partners" },
      partners("Its rows are taken for", picked.partners.takenFor),
      partners("Rows taken for it are really", picked.partners.takenFrom),
    ),
    picked.whyNoCurve && element("p", { className: "muted" }, `It has no curve: ${picked.whyNoCurve}.`),
  );
}

export function drawComparison(panel, tables) {
  panel.hidden = !tables?.length;
  if (panel.hidden) return;
  const lines = (texts) => texts.map((text) => element("p", { className: "muted" }, text));
  const line = (texts, tag) => element("tr", {}, ...texts.map((text, at) =>
    element(at ? tag : "th", { className: (at && { worse: "bad", better: "good" }[text]) || "" }, at ? text : element("bdi", {}, text))));
  const parts = tables.map(({ heading: about, columns, rows, notes }, at) => element(
    "div",
    {},
    ...(at ? [heading(about.join(" "))] : [heading("Comparison"), ...lines(about)]),
    element("div", { className: "scroll" }, element(
      "table",
      { className: "ranking" },
      element("thead", {}, line(columns, "th")),
      element("tbody", {}, ...rows.map((row) => line(row, "td"))),
    )),
    ...lines(notes),
  ));
  panel.replaceChildren(...parts, heading("All that follows is of the new model."));
}

export function drawConfusion(panel, confusion, classCount) {
  panel.hidden = !confusion;
  if (!confusion) return;
  const { multilabel, rows, columns, counts, totals, right } = confusion;
  const many = columns.length > 6;
  const cell = (row, column) => {
    const count = counts[row][column];
    const share = count / totals[row][column] || 0;
    const percent = `${(100 * share).toFixed(many ? 0 : 1)}%`;
    const node = element("td", {}, count ? percent : "·", (count > 0 || !many) && element("small", {}, amount(count)));
    const tone = right[row].includes(column) ? "--accent" : "--bad";
    node.style.background = `color-mix(in srgb, var(${tone}) ${55 * share ** 0.7}%, var(--page))`;
    return node;
  };
  const names = columns.map((name) => element("th", {}, element("span", {}, name)));
  const lines = rows.map((name, row) =>
    element("tr", {}, element("th", {}, element("bdi", {}, name)), ...columns.map((_, at) => cell(row, at))));
  const table = element(
    "table",
    { className: many ? "matrix many" : "matrix" },
    element("thead", {}, element("tr", {}, element("th"), ...names)),
    element("tbody", {}, ...lines),
  );
  if (!panel.children.length) panel.append(element("h2"), element("div", { className: "scroll" }));
  const layout = multilabel ? "shares of each label's positives and negatives" : "true down, predicted across";
  const which = rows.length < classCount ? `; the worst of ${amount(classCount)}` : "";
  panel.firstChild.replaceWith(heading("Confusion", layout + which));
  panel.lastChild.replaceChildren(table);
}
