// What is shown follows from the address alone, so Back, reloading and shared links all work.

const AMEND_MS = 150; // browsers refuse to rewrite the address many times a second
const address = () => new URLSearchParams(location.hash.slice(1));
let [current, fleetAddress, fleetScroll, amending] = [null, "#", 0, 0];

// Changes the address without adding to the history. An empty value is left out.
function amend(changes) {
  const entries = Object.entries({ ...Object.fromEntries(address()), ...changes }).filter(([, value]) => value !== "");
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
  if (!byId("fleet").hidden) fleetAddress = location.hash || "#";
}

const timeline = new Timeline(() => {
  const [from, to] = timeline.isWhole ? ["", ""] : timeline.view;
  clearTimeout(amending);
  amending = setTimeout(
    () => amend({ from, to, event: timeline.isWhole ? "" : (timeline.chosen?.start ?? "") }),
    AMEND_MS,
  );
});

function redraw() {
  if (!current) return;
  timeline.draw();
  current.draw();
}

function showWay(place) {
  byId("way").hidden = report.keyName === null || place < 0;
  Object.assign(byId("to-fleet"), {
    href: fleetAddress,
    textContent: `← All ${counted(report.columns.key.length, noun)}`,
  });
  for (const [id, step] of Object.entries({ worse: -1, better: 1 })) {
    const other = charted[charted.indexOf(place) + step];
    if (isCharted(other)) byId(id).href = linkTo(other);
    else byId(id).removeAttribute("href");
  }
}

async function route() {
  clearTimeout(amending);
  const found = report.keyName === null ? 0 : report.columns.key.indexOf(address().get("key"));
  const place = isCharted(found) ? found : -1;
  if (!byId("fleet").hidden) fleetScroll = scrollY;
  const view = place < 0 ? null : await showUnit(place);
  if (place >= 0 && !view) return;
  [current, byId("unit").hidden, byId("fleet").hidden] = [view, !view, Boolean(view)];
  if (!view) {
    amend(address().has("key") ? { find: address().get("key"), key: "" } : {}); // one that is no longer among the worst
    showFleet();
  }
  showWay(place);
  redraw();
  if (document.body.dataset.shown) scrollTo(0, view ? 0 : fleetScroll);
  document.body.dataset.shown = view ? place : "fleet";
}

function begin() {
  document.body.classList.toggle("machine", report.isMachine);
  if (!charted.length) {
    byId("title").textContent = report.title;
    showBanner("neutral", "There are no new rows to show.");
    return;
  }
  addEventListener("hashchange", route);
  addEventListener("resize", redraw);
  byId("internals").ontoggle = redraw;
  route();
}

begin();
