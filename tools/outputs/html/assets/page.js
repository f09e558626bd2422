// What every page uses: elements, numbers, tables and the theme. Strings become text nodes, never markup.
const data = JSON.parse(document.getElementById("data").textContent);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(3).filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const replace = (element, ...children) => { element.replaceChildren(); fill(element, {}, children); };
const note = (...text) => el("p", { class: "soft" }, text);
const key = (tone, text) =>
  el("span", { class: "tag" }, el("span", { class: "swatch", style: `--tone: var(--${tone})` }), text);
const bullets = (lines) => lines.length > 0 && el("ul", {}, lines.map((line) => el("li", {}, line)));
const facts = (pairs) =>
  el("dl", { class: "facts" }, pairs.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));

const UNITS = [[3600e9, "h", 2], [1e9, "s", 1], [1e6, "ms", 1], [1e3, "µs", 1], [1, "ns", 0]];
const unitFor = (ns) => UNITS.find(([size, , least]) => Math.abs(ns) >= size * least * 0.9995);
const minus = (text) => text.replace("-", "−");
function duration(ns) {
  if (ns === null || ns === undefined) return "–";
  if (ns === 0) return "0";
  const [size, name] = unitFor(ns), value = ns / size, magnitude = Math.abs(value);
  return `${minus(value.toFixed(size === 1 || magnitude >= 99.95 ? 0 : magnitude >= 9.995 ? 1 : 2))} ${name}`;
}
const signed = (ns) => (ns > 0 ? "+" : "") + duration(ns);
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const shorten = (text, length) => ([...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text);

const tipBox = el("div", { id: "tip", hidden: "" });
// `describe` gives the lines for the pointer's place, or nothing.
function tip(element, describe) {
  element.addEventListener("pointermove", (event) => {
    const lines = describe(event);
    tipBox.hidden = !lines;
    if (!lines) return;
    tipBox.textContent = lines.filter(Boolean).join("\n");
    tipBox.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tipBox.offsetWidth - 20), 0)}px`;
    tipBox.style.top = `${Math.min(event.clientY + 16, innerHeight - tipBox.offsetHeight - 4)}px`;
  });
  element.addEventListener("pointerleave", () => { tipBox.hidden = true; });
  return element;
}
addEventListener("scroll", () => { tipBox.hidden = true; });

// Columns are [heading, format]; one without a format is text. Rows are arrays. It sorts, and shows `page` at first.
function table(columns, rows, { page = 10, search = null } = {}) {
  const body = el("tbody"), kind = (column) => (columns[column][1] ? null : "text");
  let shown = page, wanted = "", order = null;
  const more = el("button", { class: "plain", click: () => { shown += 100; draw(); } });
  const headings = columns.map(([name], column) =>
    el("th", { class: kind(column) }, el("button", { class: "plain", click: () => sort(column) }, name)));
  function sort(column) {
    order = { column, sign: order?.column === column ? -order.sign : kind(column) ? 1 : -1 };
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    draw();
  }
  const plain = (cell) => (cell instanceof Node ? cell.textContent : cell ?? -Infinity);
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : (a > b) - (a < b));
  const matches = (row) => row.some((cell, column) => kind(column) && String(plain(cell)).includes(wanted));
  function draw() {
    const found = rows.filter(matches);
    if (order) found.sort((a, b) => order.sign * compare(plain(a[order.column]), plain(b[order.column])));
    replace(body, found.slice(0, shown).map((row) => el("tr", {}, row.map((cell, column) =>
      el("td", { class: kind(column) }, kind(column) ? cell : cell === null ? "–" : columns[column][1](cell))))));
    more.hidden = found.length <= shown;
    more.textContent = `Show more of ${number(found.length)}`;
  }
  draw();
  const filter = search && rows.length > page && el("input", {
    type: "search", placeholder: search, "aria-label": search,
    input: (event) => { wanted = event.target.value.trim(); draw(); },
  });
  return el("div", {}, filter && el("div", { class: "row" }, filter),
    el("div", { class: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), body)), el("p", {}, more));
}

// A group of buttons of which one is pressed. Its `choose` presses one.
function choices(style, labels, chosen) {
  const buttons = labels.map((label, i) => el("button", { click: () => group.choose(i) }, label));
  const group = el("div", { class: style, role: "group" }, buttons);
  group.choose = (index) => {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === index));
    chosen(index);
  };
  return group;
}

const section = (id, title, ...children) =>
  el("section", { id, class: "card", tabindex: -1 }, el("h2", {}, title), children);

function reveal(element) {
  document.querySelector(".evidence")?.classList.remove("evidence");
  element.classList.add("evidence");
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

function showPage(title, links, ...content) {
  const root = document.documentElement, system = matchMedia("(prefers-color-scheme: dark)");
  const toggle = el("button", { id: "theme", click: () => setTheme(root.dataset.theme !== "dark") });
  function setTheme(dark) {
    root.dataset.theme = dark ? "dark" : "light";
    toggle.textContent = dark ? "Light" : "Dark";
    dispatchEvent(new Event("theme"));
  }
  setTheme(system.matches);
  system.addEventListener("change", () => setTheme(system.matches));
  const nav = el("nav", {}, links.map(([id, name]) => el("a", { href: `#${id}` }, name)));
  document.body.append(el("header", {}, el("div", {}, el("b", {}, title), nav, toggle)), el("main", {}, content), tipBox);
}
