// The sortable tables of classes and slices, and the confusion matrix.

import { amount, change, decimal, dot, element, figure, heading, sparkline } from "./parts.js";

const PAGE = 12;

export class Ranking {
  #sort = null;
  #limit = PAGE;
  #shown;

  constructor(panel, title, nameColumn, sizeColumn, pick) {
    Object.assign(this, { panel, title, nameColumn, sizeColumn, pick });
    const oninput = () => this.#draw();
    const label = `Find a ${nameColumn}`;
    this.search = element("input", { type: "search", placeholder: label, ariaLabel: label, oninput });
    this.table = element("table", { className: "ranking" });
    this.more = element("button", { className: "more" });
    this.more.onclick = () => {
      this.#limit = this.#limit === PAGE ? 10 * PAGE : PAGE;
      this.#draw();
    };
    this.bar = element("div", { className: "bar" }, element("h2"), this.search);
    panel.append(this.bar, element("div", { className: "scroll" }, this.table), this.more);
  }

  show(figures, rows, total, picked) {
    this.#shown = { figures, rows, total, picked };
    this.panel.hidden = !rows.length;
    this.#draw();
  }

  #columns() {
    const { figures } = this.#shown;
    const metrics = figures.columns.map((name, at) => ({
      name,
      key: (row) => row.cells[at].value,
      cell: (row) => [figure(row.cells[at]), element("small", {}, decimal(row.cells[at].baseline))],
    }));
    const course = [
      { name: "change", key: (row) => row.change, cell: (row) => [change(row, figures.changeMeaning)] },
      { name: "trend", cell: (row) => [sparkline(row.trend)] },
    ];
    const name = (row) => element("button", { title: row.name }, dot(row.colour), row.label);
    return [
      { name: this.nameColumn, key: (row) => row.name, cell: (row) => [name(row)] },
      ...(metrics.length ? [metrics[0], ...course, ...metrics.slice(1)] : []),
      { name: this.sizeColumn, key: (row) => row.size, cell: (row) => [amount(row.size)] },
    ];
  }

  #draw() {
    const { rows, total, picked } = this.#shown;
    const columns = this.#columns();
    const by = columns.find((column) => column.name === this.#sort?.name) ?? columns[1];
    const sign = this.#sort?.sign ?? 1;
    const wanted = this.search.value.toLowerCase();
    const found = rows.filter((row) => row.name.toLowerCase().includes(wanted));
    found.sort((a, b) => compare(by.key(a), by.key(b), sign));

    const header = (column) => {
      if (!column.key) return element("th", {}, column.name);
      const onclick = () => {
        this.#sort = { name: column.name, sign: column === by ? -sign : 1 };
        this.#draw();
      };
      const ariaSort = column === by ? (sign > 0 ? "ascending" : "descending") : null;
      return element("th", { ariaSort }, element("button", { onclick }, column.name));
    };
    const line = (row) => element(
      "tr",
      { className: row.name === picked ? "picked" : "", onclick: () => this.pick(row.name) },
      ...columns.map((column, at) => element(at ? "td" : "th", {}, ...column.cell(row))),
    );
    const buttons = () => [...this.table.querySelectorAll("button")];
    const focused = buttons().indexOf(document.activeElement);
    this.table.replaceChildren(
      element("thead", {}, element("tr", {}, ...columns.map(header))),
      element("tbody", {}, ...found.slice(0, this.#limit).map(line)),
    );
    buttons()[focused]?.focus({ preventScroll: true });

    const some = rows.length < total ? `the ${amount(rows.length)} worst of ` : "";
    const detail = "no-skill baselines in small print; click a row to focus";
    this.bar.firstChild.replaceWith(heading(`${this.title} (${some}${amount(total)})`, detail));
    this.search.hidden = rows.length <= PAGE && !wanted;
    this.more.hidden = found.length <= PAGE;
    this.more.textContent = this.#limit === PAGE ? `Show more of ${amount(found.length)}` : "Show fewer";
  }
}

// Undefined values go last either way.
function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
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
    const title = `${rows[row]} → ${columns[column]}: ${amount(count)}`;
    const node = element("td", { title }, count ? percent : "·", !many && element("small", {}, amount(count)));
    const tone = right[row].includes(column) ? "--accent" : "--bad";
    node.style.background = `color-mix(in srgb, var(${tone}) ${55 * share ** 0.7}%, var(--page))`;
    return node;
  };
  const names = columns.map((name) => element("th", { title: name }, element("span", {}, name)));
  const lines = rows.map((name, row) =>
    element("tr", {}, element("th", { title: name }, name), ...columns.map((_, at) => cell(row, at))));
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
