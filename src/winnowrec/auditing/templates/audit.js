// The look-up and the sortable tables. Users' text reaches the page only as text nodes.
const PAGE = 10;
const { tables, texts } = JSON.parse(document.querySelector("#listings").textContent);
const [search, found, browse, tabs, listing] = ["search", "found", "browse", "tabs", "listing"].map(
  (id) => document.getElementById(id),
);

const VIEWS = {
  accounts: {
    title: "Accounts",
    file: "users.csv",
    columns: { user: "Account", risk: "Risk", kind: "Flag", interactions: "Interactions", suspects: "Suspect", reason: "Evidence" },
  },
  items: {
    title: "Items",
    file: "items.csv",
    columns: { item: "Item", title: "Title", risk: "Risk", interactions: "Interactions", suspects: "Suspect", reason: "Evidence" },
  },
  interactions: {
    title: "Suspect interactions",
    file: "interactions.csv",
    columns: { row: "Row", user: "Account", item: "Item", score: "Score", kind: "Flag", reason: "Evidence" },
  },
  ties: {
    title: "Suspect ties",
    file: "social.csv",
    columns: { row: "Row", user: "Account", friend: "Friend", score: "Score", kind: "Flag", reason: "Evidence" },
  },
  faults: {
    title: "Faults",
    file: "faults.csv",
    columns: { table: "Table", row: "Row", user: "Account", target: "Item or friend", fault: "Fault", first_row: "Repeats row" },
  },
};
const IDS = ["user", "item", "friend", "target"];
const collator = new Intl.Collator("en", { numeric: true });
const number = (value) => value.toLocaleString("en");
const thousandths = (value) => (value / 1000).toFixed(3);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A table's rows as objects, decoded when they are first needed.
function rowsOf(name) {
  const table = tables[name];
  if (!table) return [];
  if (!table.rows) {
    table.rows = Array.from({ length: table.count }, () => ({}));
    for (const [key, cells] of Object.entries(table.numbers)) cells.forEach((cell, at) => (table.rows[at][key] = cell));
    for (const [key, cells] of Object.entries(table.words)) cells.forEach((cell, at) => (table.rows[at][key] = texts[cell]));
  }
  return table.rows;
}

const titles = new Map(rowsOf("items").map((row) => [row.item, row.title]));

function content(key, value, row) {
  if (IDS.includes(key)) {
    const kind = key === "item" || (key === "target" && row.table === "events") ? "item" : "account";
    return element("a", { className: "link", href: `#${new URLSearchParams({ [kind]: value })}` }, value);
  }
  if (key === "kind") return value && element("span", { className: "tag" }, kindNames[value]);
  if (key === "risk" || key === "score") return thousandths(value);
  if (key === "row" || key === "first_row") return value || "";
  return typeof value === "number" ? number(value) : value;
}

// Shows the first rows, and more on request. `total` counts the rows that the file has.
function sortable(name, given, total, omitted, first = PAGE) {
  if (!total) return element("p", { className: "muted" }, "None.");
  const { columns, file } = VIEWS[name];
  const keys = Object.keys(columns).filter((key) => key !== omitted && (key in tables[name].numbers || key in tables[name].words));
  const numeric = (key) => key in tables[name].numbers;
  const className = (key) => (numeric(key) ? "num" : key);
  const [rows, body, note] = [[...given], element("tbody"), element("span", { className: "muted" })];
  const more = element("button", { className: "more", onclick: () => show(3 * body.rows.length) }, "Show more");

  function cell(row, key) {
    const node = element("td", { className: className(key) }, content(key, row[key], row));
    if (key === "item" && name !== "items" && titles.get(row.item)) node.append(" ", titles.get(row.item));
    node.dataset.label = columns[key];
    node.normalize();
    return node;
  }
  function show(count) {
    body.replaceChildren(...rows.slice(0, count).map((row) => element("tr", {}, ...keys.map((key) => cell(row, key)))));
    more.hidden = count >= rows.length;
    const held = rows.length < total ? ` This page holds only ${number(rows.length)} of them.` : "";
    note.textContent = `Showing ${number(body.rows.length)} of ${number(total)}.${held} All are in ${file}.`;
  }
  function sort(heading, key) {
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric(key) && key !== "score" && key !== "row";
    const compare = numeric(key) ? (a, b) => a - b : collator.compare;
    rows.sort((a, b) => (descending ? -1 : 1) * compare(a[key], b[key]));
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    show(body.rows.length);
  }
  const headings = keys.map((key) => {
    const heading = element("th", { className: className(key) });
    heading.append(element("button", { onclick: () => sort(heading, key) }, columns[key]));
    return heading;
  });
  show(first);
  const table = element("table", { className: "sortable" }, element("thead", {}, element("tr", {}, ...headings)), body);
  return element("div", {}, table, element("div", { className: "foot" }, more, note));
}

function match(noun, key, entry) {
  const id = entry[key];
  const heading = element("h3", {}, `${noun} `, element("bdi", {}, id), entry.title ? `: ${entry.title}` : "", content("kind", entry.kind ?? ""));
  const rows = rowsOf("interactions").filter((row) => row[key] === id).sort((a, b) => a.score - b.score);
  const rejections = entry.suspect_rejections;
  const parts = [
    heading,
    element("p", {}, element("b", {}, `Risk ${thousandths(entry.risk)}. `), entry.reason),
    element("h4", {}, `Interactions (${number(entry.interactions)}, of which ${number(entry.suspects)} suspect)`, rejections ? `, and suspect rejections (${number(rejections)})` : ""),
    sortable("interactions", rows, entry.interactions + rejections, key),
  ];
  if (entry.suspect_ties) {
    const ties = rowsOf("ties").filter((tie) => tie.user === id || tie.friend === id);
    parts.push(element("h4", {}, `Suspect ties (${number(entry.suspect_ties)})`), sortable("ties", ties, entry.suspect_ties));
  }
  return element("section", { className: "match" }, ...parts);
}

// Ids must match exactly. Of the items whose titles hold the text, several are shown as a table.
function matches(text, kind) {
  const titled = kind === "search" ? rowsOf("items").filter((row) => row.item !== text && row.title?.toLowerCase().includes(text.toLowerCase())) : [];
  const accounts = rowsOf("accounts").filter((row) => kind !== "item" && row.user === text);
  const items = rowsOf("items").filter((row) => kind !== "account" && row.item === text);
  return [
    ...accounts.map((row) => match("Account", "user", row)),
    ...[...items, ...(titled.length === 1 ? titled : [])].map((row) => match("Item", "item", row)),
    ...(titled.length > 1 ? [sortable("items", titled, titled.length)] : []),
  ];
}

function lookUp(text, kind) {
  browse.hidden = Boolean(text);
  if (!text) return found.replaceChildren();
  let results = matches(text, kind);
  if (!results.length && text.trim()) results = matches(text.trim(), kind);
  const cut = ["accounts", "items"].filter((name) => tables[name].count < tables[name].total);
  const elsewhere = cut.map((name) => `This page holds the ${number(tables[name].count)} riskiest of ${number(tables[name].total)} ${name}; all are in ${VIEWS[name].file}.`);
  const none = results.length ? "" : `No account or item ${cut.length ? "in this page " : ""}has exactly this id${tables.items.words.title ? ", or this in its title" : ""}. `;
  const back = element("a", { href: "#look-up" }, "Back to the tables");
  found.replaceChildren(...results, element("p", { className: "foot" }, none + elsewhere.join(" "), back));
}

// Each look-up has an address, such as #item=7, so that it can be shared and Back undoes it.
function follow() {
  const address = new URLSearchParams(location.hash.slice(1));
  const kind = ["account", "item", "search"].find((name) => address.has(name));
  search.value = address.get(kind) ?? "";
  lookUp(address.get(kind), kind);
  if (address.has("group")) {
    open("accounts", rowsOf("accounts").filter((row) => row.group === Number(address.get("group"))), Number(address.get("size")));
  } else if (!tabs.querySelector("[aria-pressed=true]")) open("accounts");
  document.getElementById(kind || address.has("group") ? "look-up" : location.hash.slice(1))?.scrollIntoView();
}

function open(name, rows, total) {
  for (const tab of tabs.children) tab.ariaPressed = tab.name === name && !rows;
  const all = name === "interactions" ? rowsOf(name).filter((row) => row.kind) : rowsOf(name);
  listing.replaceChildren(sortable(name, rows ?? all, total ?? tables[name].total, "", total));
}

for (const [name, { title }] of Object.entries(VIEWS).filter(([name]) => tables[name])) {
  tabs.append(element("button", { name, onclick: () => open(name) }, `${title} (${number(tables[name].total)})`));
}
search.oninput = () => {
  const step = location.hash.startsWith("#search=") ? "replaceState" : "pushState";
  history[step](null, "", `#${new URLSearchParams({ search: search.value })}`);
  lookUp(search.value, "search");
};
addEventListener("hashchange", follow);
follow();
