// The report's behaviour. Names from the data reach the page only as text nodes.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const LINE_COLOURS = ["#1668c7", "#c77700", "#187a45", "#d62839", "#7b4bc4", "#0f8b99", "#8a5a44", "#c4479b"];
const [ALARM, SHIFT] = [1, 2];
let sensor, series, view, selection, currentAlarm;

function element(tag, text, ...children) {
  const node = document.createElement(tag);
  node.append(text, ...children);
  return node;
}

async function unpack({ size, text }) {
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const bytes = new Uint8Array(planes.length);
  const count = planes.length / size;
  for (let plane = 0; plane < size; plane++) {
    for (let i = 0; i < count; i++) bytes[i * size + plane] = planes[plane * count + i];
  }
  return new { 1: Uint8Array, 4: Float32Array, 8: Float64Array }[size](bytes.buffer);
}

async function loadSeries({ arrays, level }) {
  const entries = await Promise.all(Object.entries(arrays).map(async ([name, a]) => [name, await unpack(a)]));
  const raw = Object.fromEntries(entries);
  const [y, ordinary, mean, low, high, z] = Array.from({ length: 6 }, () => new Float64Array(raw.time.length));
  const alarms = [];
  for (let i = 0; i < y.length; i++) {
    y[i] = raw.y[i] + level;
    mean[i] = raw.mean[i] + level;
    low[i] = mean[i] - raw.std[i] * raw.reach[i];
    high[i] = mean[i] + raw.std[i] * raw.reach[i];
    z[i] = (raw.y[i] - raw.mean[i]) / raw.std[i];
    ordinary[i] = raw.flags[i] & ALARM ? NaN : y[i];
    if (raw.flags[i]) alarms.push(i);
  }
  return { time: raw.time, flags: raw.flags, y, ordinary, mean, low, high, z, alarms };
}

function padded(low, high, margin) {
  const room = (high - low) * margin || Math.abs(high) * 1e-3 || 1;
  return [low - room, high + room];
}

const wholeView = () => padded(series.time[0], series.time.at(-1), 0.005);
const alarmsInView = () => series.alarms.filter((i) => series.time[i] >= view[0] && series.time[i] <= view[1]);

// The ordinary readings and a typical band. A far spike, or the very wide first band, would flatten all else.
function valueRange() {
  const { time, y, ordinary, mean, high } = series;
  const first = Math.max(0, Math.min(time.length, search(time, view[0])) - 1);
  const last = Math.min(time.length, search(time, view[1]) + 1);
  let [least, greatest] = [Infinity, -Infinity];
  for (let i = first; i < last; i++) {
    const value = y[i] === y[i] || i === 0 ? ordinary[i] : mean[i];
    if (value < least) least = value;
    if (value > greatest) greatest = value;
  }
  if (least > greatest) least = greatest = mean[first];
  const reaches = Float64Array.from({ length: 99 }, (_, k) => {
    const i = first + Math.floor((k * (last - first)) / 99);
    return high[i] - mean[i];
  });
  const reach = reaches.sort()[49];
  const span = greatest - least + 2 * reach;
  const near = alarmsInView().map((i) => y[i]).filter((value) => value > least - 2 * span && value < greatest + 2 * span);
  const [bottom, top] = [least - reach, greatest + reach];
  return padded(near.reduce((a, b) => Math.min(a, b), bottom), near.reduce((a, b) => Math.max(a, b), top), 0.04);
}

function drawReadings() {
  const { time, flags, y, ordinary, mean, low, high, z } = series;
  const axis = { x: view, isDated: report.isDated };
  const alarms = alarmsInView();
  const chart = new Chart(byId("data-chart"), { ...axis, y: valueRange() });
  chart.band("band", chart.extents(time, low, high));
  chart.dots("reading", chart.extents(time, ordinary));
  chart.line(colour("mean"), chart.extents(time, mean).flatMap(([t, a, b]) => (a < b ? [[t, a], [t, b]] : [[t, a]])), 1);
  for (const x of new Set(alarms.filter((i) => flags[i] & SHIFT).map((i) => Math.round(chart.x(time[i]))))) {
    chart.box("shift", x - 1, 2, MARGIN.top, MARGIN.top + chart.height);
  }
  chart.discs("alarm", alarms.filter((i) => flags[i] & ALARM).map((i) => [time[i], y[i]]));
  if (selection) {
    chart.pen.globalAlpha = 0.15;
    chart.box("mean", chart.x(selection[0]), chart.x(selection[1]) - chart.x(selection[0]), 0, 1000);
  }
  const residuals = new Chart(byId("residual-chart"), { ...axis, y: [-6.5, 6.5], shade: [-2, 2] });
  residuals.dots("faint", residuals.extents(time, z));
  residuals.discs("alarm", alarms.filter((i) => flags[i] & ALARM).map((i) => [time[i], z[i]]));
  const spread = new Chart(byId("spread-chart"), { ...axis, y: [0.25, 4], isLog: true, shade: [0.8, 1.2] });
  spread.line(colour("mean"), sensor.spread.time.map((t, i) => [t, Math.max(0.25, Math.min(4, sensor.spread.values[i]))]));
  document.body.dataset.view = view.join(" ");
}

function drawCalibration() {
  const chart = new Chart(byId("calibration-chart"), { x: [0, 100], y: [0, 100] });
  chart.line(colour("band"), [[0, 0], [100, 100]], 4);
  chart.line(colour("mean"), [[0, 0], ...sensor.calibration.map((share, i) => [i + 1, 100 * share])]);
}

function drawPaths() {
  const cells = sensor.paths.map(({ name, now }) => {
    const values = now.slice(0, LINE_COLOURS.length).map((value, i) => {
      const isPerInput = now.length > 1 && now.length === report.inputs.length;
      const node = element("small", (isPerInput ? `${report.inputs[i]} ` : "") + short(value, 3));
      node.style.color = LINE_COLOURS[i];
      return node;
    });
    const heading = element("h3", name, ...values.flatMap((node) => [" ", node]), now.length > values.length ? " …" : "");
    return element("div", heading, element("canvas", ""));
  });
  byId("paths").replaceChildren(...cells);
  sensor.paths.forEach(({ time, lines }, index) => {
    const values = Float64Array.from(lines.flat().filter(Number.isFinite)).sort();
    const [least, greatest] = values.length ? [values[0], values.at(-1)] : [0, 1];
    const isLog = least > 0 && greatest > 5 * least;
    const y = isLog ? [least / 1.3, greatest * 1.3] : padded(least, greatest, 0.1);
    const chart = new Chart(cells[index].lastChild, { x: wholeView(), y, isLog, isDated: report.isDated });
    lines.forEach((line, k) => {
      const points = time.map((t, i) => [t, line[i]]).filter(([, value]) => Number.isFinite(value));
      chart.line(LINE_COLOURS[k % LINE_COLOURS.length], points);
    });
  });
}

function drawAll() {
  drawReadings();
  drawCalibration();
  drawPaths();
}

function showText() {
  const { rows, alarms, shifts, scores, health } = sensor;
  const faults = Object.values(health).filter((sign) => !sign.ok).length;
  const figures = {
    Rows: rows.toLocaleString("en"),
    RMSE: short(scores.rmse),
    CRPS: short(scores.crps),
    "In the 95% band": scores.rows ? `${(100 * scores.coverage).toFixed(1)}%` : "–",
    Alarms: alarms.toLocaleString("en"),
    "Lasting shifts": shifts.toLocaleString("en"),
    Health: faults ? `${faults} to check` : "all well",
  };
  byId("figures").replaceChildren(
    ...Object.entries(figures).map(([name, text]) => element("div", element("dt", name), element("dd", text))),
  );
  byId("health").replaceChildren(
    ...Object.entries(health).map(([name, { value, ok, advice }]) => {
      const verdict = element("td", ok ? "ok" : "check");
      verdict.className = verdict.textContent;
      return element("tr", verdict, element("td", name), element("td", short(value, 3)), element("td", advice));
    }),
  );
  const inputs = [...report.inputs, "time"].join(", ");
  byId("about").textContent = `${report.source} · ${sensor.model} on ${inputs} · each row predicted before it was learned`;
  byId("previous").disabled = byId("next").disabled = !series.alarms.length;
  showHint();
}

function showHint() {
  const thinned = sensor.stride > 1 ? ` Of every ${sensor.stride} rows, the most surprising is drawn.` : "";
  byId("readout").textContent = `Drag or scroll to zoom, Shift-drag to move, double-click to show all.${thinned}`;
}

function showRow(i) {
  const { time, flags, y, mean, low, high, z } = series;
  const digits = Math.max(4, Math.min(12, 3 + Math.ceil(Math.log10(Math.abs(mean[i]) / (high[i] - mean[i])))) || 4);
  const [reading, expected, bottom, top] = [y, mean, low, high].map((values) => short(values[i], digits));
  const when = report.isDated ? isoTime(time[i]) : `${report.timeName} ${time[i]}`;
  const events = (flags[i] & ALARM ? " · alarm" : "") + (flags[i] & SHIFT ? " · lasting shift" : "");
  byId("readout").textContent =
    `${when} · reading ${reading} · predicted ${expected} (${bottom} to ${top}) · z ${short(z[i], 3)}${events}`;
}

let isDrawPending = false;
function setView(start, end) {
  const [first, last] = wholeView();
  const span = Math.min(last - first, Math.max(end - start, (last - first) * 1e-8, Math.abs(last) * 1e-12));
  const left = Math.max(first, Math.min(start, last - span));
  view = [left, left + span];
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    drawReadings();
  });
}

function stepAlarm(direction) {
  const { alarms, time } = series;
  currentAlarm = ((currentAlarm ?? (direction > 0 ? -1 : 0)) + direction + alarms.length) % alarms.length;
  const row = alarms[currentAlarm];
  setView(...padded(time[Math.max(0, row - 100)], time[Math.min(time.length - 1, row + 100)], 0.01));
  showRow(row);
}

function makeZoomable(canvas) {
  const timeAt = (event) => view[0] + ((event.offsetX - MARGIN.left) / Chart.width(canvas)) * (view[1] - view[0]);
  let anchor = null;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    anchor = { time: timeAt(event), pixel: event.offsetX, isMoving: event.shiftKey };
  };
  canvas.onpointermove = (event) => {
    const now = timeAt(event);
    if (!anchor) {
      const after = Math.min(search(series.time, now), series.time.length - 1);
      showRow(after && now - series.time[after - 1] < series.time[after] - now ? after - 1 : after);
    } else if (anchor.isMoving) {
      setView(view[0] + anchor.time - now, view[1] + anchor.time - now);
    } else {
      selection = [Math.min(anchor.time, now), Math.max(anchor.time, now)];
      setView(...view);
    }
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    setView(...(selection && Math.abs(event.offsetX - anchor.pixel) > 4 ? selection : view));
    anchor = selection = null;
  };
  canvas.onpointerleave = showHint;
  canvas.ondblclick = () => setView(...wholeView());
  canvas.onwheel = (event) => {
    event.preventDefault();
    const [centre, factor] = [timeAt(event), event.deltaY > 0 ? 1.3 : 1 / 1.3];
    setView(...view.map((edge) => centre + (edge - centre) * factor));
  };
}

async function showSensor(index) {
  const loaded = await loadSeries(report.sensors[index]);
  if (Number(byId("sensor").value) !== index) return; // another was chosen meanwhile
  [sensor, series, currentAlarm] = [report.sensors[index], loaded, null];
  view = wholeView();
  showText();
  drawAll();
  document.body.dataset.shown = index;
}

async function start() {
  byId("target").textContent = report.target;
  if (!report.sensors.length) {
    document.querySelector("main").replaceChildren(element("p", "There are no new rows to show."));
    return;
  }
  const isPartial = report.sensors.length < report.sensorCount;
  byId("time-unit").hidden = !report.isDated;
  byId("chooser").hidden = report.keyName === null;
  byId("key-name").textContent =
    report.keyName + (isPartial ? ` (the ${report.sensors.length} of ${report.sensorCount} with most alarms)` : "");
  byId("sensor").append(...report.sensors.map(({ key, alarms }, i) => new Option(`${key} (${alarms} alarms)`, i)));
  await showSensor(0);
  byId("sensor").onchange = (event) => showSensor(Number(event.target.value));
  byId("reset").onclick = () => setView(...wholeView());
  byId("previous").onclick = () => stepAlarm(-1);
  byId("next").onclick = () => stepAlarm(1);
  for (const id of ["data-chart", "residual-chart", "spread-chart"]) makeZoomable(byId(id));
  window.onresize = drawAll;
}

start();
