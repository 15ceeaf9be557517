// One sensor or machine: its state, the answers, its events and its health.

const STATES = {
  silent: ["Silent", "bad"],
  stuck: ["Stuck", "bad"],
  alarm: ["Alarm", "bad"],
  event: ["Event", "care"],
  unwatched: ["Not watched", "care"],
  unreliable: ["Unreliable", "care"],
  inputs: ["Bad input", "care"],
  early: ["Too early", "neutral"],
  ok: ["Normal", "good"],
};
const TRUST = {
  yes: ["Yes", "good"],
  care: ["With care", "care"],
  no: ["Not now", "bad"],
  early: ["Too early to tell", "neutral"],
};
const FIRST_RANKED = 12; // inputs or sensors, after which the rest are shown on request

function summaryAt(place) {
  return { place, ...Object.fromEntries(Object.entries(report.columns).map(([name, all]) => [name, all[place]])) };
}

const sourceInWords = report.source === report.title ? [] : [report.source];

function showBanner(tone, ...parts) {
  Object.assign(byId("banner"), { hidden: false, className: tone }).replaceChildren(...parts);
}

// Fills the table of inputs or sensors, and returns its rows.
function showRanking(columns, items, noun) {
  const [rows, button] = [fillTable("ranking", columns, items), byId("all-causes")];
  const unfold = (length) => {
    rows.forEach((row, place) => (row.hidden = place >= length));
    button.hidden = rows.length <= length;
  };
  button.textContent = `Show all ${counted(rows.length, noun)}`;
  button.onclick = () => unfold(Infinity);
  unfold(rows.length > 2 * FIRST_RANKED ? FIRST_RANKED : Infinity);
  return rows;
}

// An event's kind, time and sentence. `when` spells its start.
function eventParts({ kind, start, end, sentence }, when) {
  const length = report.isDated ? (end - start) / 1000 : end - start;
  const lasted = end === null ? " · not over" : length ? ` · ${duration(length).replace(" ", "\u00a0")}` : "";
  return [badge(kind, end === null ? "bad" : "care"), " ", small(when + lasted), element("p", {}, sentence)];
}

function showEvents(view, events, total) {
  const buttons = events.map((event) => element("button", {}, ...eventParts(event, view.series.moment(event.start))));
  buttons.forEach((button, place) => {
    button.onclick = () => {
      chooseEvent(view, events[place], buttons, button);
      byId("upper-chart").scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
  });
  const items = buttons.map((button) => element("li", {}, button)).reverse();
  byId("events").replaceChildren(...(items.length ? items : [element("li", {}, "None.")]));
  byId("event-scope").textContent =
    total > events.length ? `the latest ${events.length}` : events.length ? "the latest first" : "";
  return buttons;
}

function chooseEvent(view, event, buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-current", button === chosen);
  timeline.showEvent(event);
  view.choose(event);
}

function happenedAnswer({ rows, readings, alarms }, events, total) {
  const kinds = new Map();
  for (const { kind } of events) kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
  const listed = [...kinds]
    .sort((a, b) => b[1] - a[1])
    .map(([kind, number]) => (number > 1 ? `${kind} ×${number}` : kind));
  const scope = total > events.length ? `Of the latest ${events.length}: ` : "";
  const noun = report.isMachine ? "judged row" : "reading";
  const inRows = readings < rows && !report.isMachine ? ` in ${counted(rows, "row")}` : "";
  const alarmed = `${capital(counted(readings, noun))}${inRows}, ${alarms ? count(alarms) : "none"} with an alarm.`;
  return [
    "What happened?",
    capital(counted(total, "event")),
    (total ? capital(`${scope}${listed.join(", ")}. `) : "") + alarmed,
  ];
}

function showAnswers(answers) {
  const card = ([question, answer, reason, tone = ""]) =>
    element(
      "div",
      { className: `answer ${tone}` },
      element("h2", {}, question),
      strong(answer),
      element("p", {}, reason),
    );
  byId("answers").replaceChildren(...answers.map(card));
}

function showHealth(health) {
  const signs = Object.entries(health).sort(([, a], [, b]) => a.ok - b.ok);
  const verdict = ({ ok, value }) =>
    !ok ? ["check", "bad"] : value === null ? ["not judged", "neutral"] : ["ok", "good"];
  const columns = [
    ["", "tight", ([, sign]) => badge(...verdict(sign))],
    ["", "name", ([name]) => name],
    ["", "number", ([, sign]) => short(sign.value, 3)],
    ["", "long", ([, sign]) => sign.advice],
  ];
  fillTable("health", columns, signs);
}

function zonesInWords(offsets) {
  return report.isZoned ? [`times in ${[...new Set(offsets)].slice(0, 4).map(zoneName).join(" and ")}`] : [];
}

// Returns the view of the unit at `place` in the ranking, or null if the address has changed meanwhile.
async function showUnit(place) {
  const [unit, summary, wanted] = [block(`unit-${place}`), summaryAt(place), address()];
  const [events, series] = [report.events[place], await Series.load(unit.series)];
  if (String(wanted) !== String(address())) return null;
  const view = new (report.isMachine ? MachineView : SensorView)({ ...unit, events }, summary, series);
  const [total, [label, tone]] = [Math.max(summary.events, events.length), STATES[summary.state]];
  const latest = summary.readings ? small(`${view.latest}, at ${series.moment(summary.latestTime)}.`) : "";
  byId("title").textContent = summary.key === null ? report.title : `${summary.key} · ${report.title}`;
  byId("about").textContent = [...sourceInWords, view.about, ...zonesInWords(series.offset)].join(" · ");
  showBanner(tone, strong(`${label}.`), ` ${summary.reason || "Nothing is amiss now."} `, latest);
  const [answer, trustTone] = TRUST[unit.trust[0]];
  showAnswers([
    happenedAnswer(summary, events, total),
    view.causeAnswer(),
    ["Can I trust it?", answer, unit.trust[1], trustTone],
  ]);
  showHealth(unit.health);
  byId("evidence").hidden = !unit.scores;
  const buttons = showEvents(view, events, total);
  await view.show();
  timeline.show(view.panes, events, view.spans);
  const [from, to, chosen] = ["from", "to", "event"].map((name) => parseFloat(wanted.get(name)));
  const found = events.findIndex(({ start }) => start === chosen);
  if (found >= 0) chooseEvent(view, events[found], buttons, buttons[found]);
  if (from < to) timeline.setView(from, to);
  return view;
}
