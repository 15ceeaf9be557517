// The overview of a fleet, from the worst. Only the rows that are asked for are built, so any size is quick.

const PAGE_ROWS = 50;
const FLEET_EVENTS = 30;
const noun = report.isMachine ? "machine" : "sensor";
const strips = atob(report.strips);
const charted = Object.keys(report.events).map(Number); // places in the ranking
const isCharted = (place) => place in report.events;
const areAllCharted = charted.length === report.columns.key.length;
const linkTo = (place, more = {}) => `#${new URLSearchParams({ key: report.columns.key[place], ...more })}`;

const linkedName = ({ place, key }) => (isCharted(place) ? element("a", { href: linkTo(place) }, key) : key);

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A cell is 0 without a reading, and otherwise a level from 1 to 127. Adding 128 marks an event.
function trendLine(place) {
  const length = strips.length / report.columns.key.length;
  const cells = Array.from({ length }, (_, k) => strips.charCodeAt(place * length + k));
  const across = (k) => ((k + 0.5) * 144) / length;
  const line = cells.map((cell, k) =>
    cell % 128 ? `${cells[k - 1] % 128 ? "L" : "M"}${across(k)} ${22 - (cell % 128) / 6.4}h0` : "",
  );
  const marks = cells.map((cell, k) => (cell >= 128 ? `M${across(k)} 2v20` : ""));
  const paths = [svg("path", { class: "marks", d: marks.join("") }), svg("path", { d: line.join("") })];
  return svg("svg", { class: "strip", viewBox: "0 0 144 24", "aria-hidden": true }, ...paths);
}

function fleetColumns() {
  const scores = [
    ["Error ÷ baseline", "number", ({ errorRatio }) => errorRatio?.toFixed(2) ?? "–"],
    ["In band", "number", ({ coverage }) => percent(coverage)],
  ];
  return [
    ["State", "tight", ({ state }) => badge(...STATES[state])],
    [report.keyName, "name", linkedName],
    ["Trend", "tight", ({ place }) => trendLine(place)],
    ["Why", "long", ({ reason }) => reason],
    [
      report.isMachine ? "Score" : "Latest",
      "number",
      ({ latest }) => (report.isMachine ? short(latest, 3) : exact(latest)),
    ],
    ["Events", "number", ({ events }) => count(events)],
    ["Alarms", "number", ({ alarms }) => count(alarms)],
    ...(report.isMachine ? [] : scores),
  ];
}

function listUnits(length = PAGE_ROWS) {
  const { key, state } = report.columns;
  const [text, wanted] = [(address().get("find") ?? "").trim().toLowerCase(), address().get("state") ?? ""];
  const places = [...key.keys()].filter((p) => (!wanted || state[p] === wanted) && key[p].toLowerCase().includes(text));
  const units = places.slice(0, length).map(summaryAt);
  fillTable("units", fleetColumns(), units).forEach((row, k) => {
    if (!isCharted(units[k].place)) return;
    row.className = "opens";
    row.onclick = (event) => event.target.href || location.assign(linkTo(units[k].place));
  });
  for (const button of byId("states").children) button.setAttribute("aria-pressed", button.value === wanted);
  const limit = areAllCharted ? "" : ` The worst ${charted.length} have a page of charts.`;
  byId("listed").textContent = `${count(units.length)} of ${counted(places.length, noun)}, the worst first.${limit}`;
  byId("more").hidden = units.length === places.length;
  byId("more").onclick = () => listUnits(2 * length);
}

function listFleetEvents() {
  const { key, offset } = report.columns;
  const all = charted.flatMap((place) => report.events[place].map((event) => ({ ...event, place })));
  const items = all
    .sort((a, b) => b.start - a.start)
    .slice(0, FLEET_EVENTS)
    .map((event) => {
      const parts = [strong(key[event.place]), " ", ...eventParts(event, moment(event.start, offset[event.place]))];
      return element("li", {}, element("a", { href: linkTo(event.place, { event: event.start }) }, ...parts));
    });
  byId("fleet-events").replaceChildren(...(items.length ? items : [element("li", {}, "None.")]));
  byId("fleet-scope").textContent = areAllCharted ? "" : `of the worst ${charted.length}`;
}

function showFleetBanner(counts) {
  const worst = summaryAt(0);
  const [label, tone] = STATES[worst.state];
  const [size, early] = [report.columns.key.length, counts.get("early")];
  const amiss = size - counts.get("ok") - early;
  if (amiss) {
    const heading = `${count(amiss)} of ${counted(size, noun)} need${amiss > 1 ? "" : "s"} a look.`;
    showBanner(tone, strong(heading), " The worst is ", linkedName(worst), `. ${worst.reason}`);
  } else if (early) showBanner(tone, strong(`${label}.`), ` ${capital(counted(early, noun))} cannot be judged yet.`);
  else showBanner(tone, strong(`${label}.`), ` Nothing is amiss now with any of ${counted(size, noun)}.`);
}

function showFleet() {
  const { key, state, offset } = report.columns;
  const counts = new Map(report.states.map((name) => [name, 0]));
  for (const name of state) counts.set(name, counts.get(name) + 1);
  const filter = (changes) => {
    amend(changes);
    listUnits();
  };
  const chip = (value, ...parts) => element("button", { value, onclick: () => filter({ state: value }) }, ...parts);
  const chips = [...counts].filter(([, n]) => n).map(([name, n]) => chip(name, badge(...STATES[name]), ` ${count(n)}`));
  byId("states").replaceChildren(chip("", `All ${count(key.length)}`), ...chips);
  byId("find").value = address().get("find") ?? "";
  byId("find").oninput = (event) => filter({ find: event.target.value });
  byId("title").textContent = report.title;
  const period = report.span.map((time) => moment(time, offset[0])).join(" to ");
  byId("about").textContent = [...sourceInWords, counted(key.length, noun), period].join(" · ");
  showFleetBanner(counts);
  listUnits();
  listFleetEvents();
}
