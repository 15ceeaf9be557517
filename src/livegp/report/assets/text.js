"use strict";
// Numbers, times and elements. Names from the data reach the page only as text nodes.

const byId = (id) => document.getElementById(id);
const block = (id) => JSON.parse(byId(id).textContent);
const report = block("report");
const [MINUTE, DAY] = [6e4, 864e5];
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const small = (text) => element("small", {}, text);
const strong = (text) => element("strong", {}, text);
const badge = (text, tone) => element("span", { className: `badge ${tone}` }, text);

// Each column is [heading, class, cell], where `cell` gives an item's content. Returns the rows.
function fillTable(id, columns, items) {
  const headings = columns.map(([heading, className]) => element("th", { className }, heading));
  const rows = items.map((item) => {
    const cells = columns.map(([heading, className, cell]) => {
      const node = element("td", { className }, cell(item));
      if (heading && /number|note/.test(className)) node.dataset.label = heading; // shown where there is no header
      return node;
    });
    return element("tr", {}, ...cells);
  });
  const head = element("thead", { hidden: !headings.some((th) => th.textContent) }, element("tr", {}, ...headings));
  byId(id).replaceChildren(head, element("tbody", {}, ...rows));
  return rows;
}

function shareBar(share) {
  if (!Number.isFinite(share)) return "";
  const bar = element("i", { style: `width: ${80 * clamp(share, 0, 1)}%` });
  return element("div", {}, element("span", {}, percent(share, 0)), bar);
}

// At least `digits` significant digits, and all those of a whole part that is short enough to write out.
function short(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 10 ** Math.max(7, digits)))
    return Number(value.toPrecision(digits)).toExponential();
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

const exact = (value) => short(value, 15);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${number ? count(number) : "no"} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share, decimals = 1) => (Number.isFinite(share) ? `${(100 * share).toFixed(decimals)}%` : "–");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const isoTime = (time) =>
  new Date(time)
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z/, "");

function zoneName(minutes) {
  return minutes ? `UTC${minutes < 0 ? "-" : "+"}${isoTime(Math.abs(minutes) * MINUTE).slice(11, 16)}` : "UTC";
}

// A time as its source gave it, `offset` minutes ahead of UTC.
function moment(time, offset) {
  if (!report.isDated) return `${report.timeName} ${exact(time)}`;
  const local = isoTime(time + offset * MINUTE).replace(/(:\d\d):00$/, "$1");
  return report.isZoned ? `${local} ${zoneName(offset)}` : local.replace(/ 00:00$/, "");
}

// A length of time, in seconds for dates.
function duration(length) {
  if (!report.isDated) return short(length, 3) + (report.timeName === "row" ? " rows" : "");
  const units = Object.entries({ d: 86400, h: 3600, min: 60 });
  const [name, seconds] = units.find(([, size]) => length >= 2 * size) ?? ["s", 1];
  return `${short(length / seconds, 3)} ${name}`;
}
