// In a saved file, this stands in for the server. The file holds the figures and each sort order.

const text = document.getElementById("saved")?.textContent;
const file = text && JSON.parse(text);

export const isSaved = Boolean(file);

export function savedAnswer(picks, asked) {
  const [by, slice, cls] = ["by", "slice", "class"].map((kind) => picks.get(kind));
  const held = (wanted) => file.answers.find((each) => each.picks.every((name, at) => name === wanted[at]));
  const nearest = [[by, slice, cls], [by, slice, null], [by, null, cls], [by, null, null], [null, null, null]];
  const places = Object.entries(nearest.map(held).find(Boolean).figures);
  const figures = Object.fromEntries(places.map(([name, place]) => [name, JSON.parse(file.pieces[place])]));
  for (const kind of ["classes", "slices"].filter((each) => figures[each])) {
    const query = ["find", "sort", "page"].map((name) => asked.get(`${kind}.${name}`) ?? "");
    Object.assign(figures[kind], paged(figures[kind], figures[`${kind}.whole`], ...query));
  }
  const quiet = { workers: [], problems: [], alerts: [], closed_alerts: [], watching_since: null };
  return { ...quiet, title: file.title, count: file.count, figures };
}

// As Listing.described in listing.py.
function paged({ drawn, picked }, { rows, orders, pageRows }, find, sort, number) {
  const wanted = find.toLowerCase();
  const distance = ({ name }) => (name.toLowerCase() !== wanted) + !name.toLowerCase().startsWith(wanted);
  let found = orders[sort].map((at) => rows[at]);
  if (wanted) found = found.filter(({ name }) => name.toLowerCase().includes(wanted)).sort((a, b) => distance(a) - distance(b));
  const pages = Math.max(Math.ceil(found.length / pageRows), 1);
  const page = Math.min(Math.max(Number(number), 1), pages);
  const shown = found.slice((page - 1) * pageRows, page * pageRows);
  const isPicked = (row) => row.position === picked;
  return { held: rows.length, found: found.length, page, pages, rows: [...(shown.some(isPicked) ? [] : drawn.filter(isPicked)), ...shown] };
}
