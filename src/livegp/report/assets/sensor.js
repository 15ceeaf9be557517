// The parts of the page that belong to a sensor's predictions.

function delaysInWords(delays) {
  const one = ([deadTime, lag]) => `dead time ${duration(deadTime)}, lag ${duration(lag)}`;
  return delays.map(one).join("; ");
}

function inputsAnswer({ inputs, gainOverTime }) {
  const question = "Which inputs matter?";
  if (!inputs.length) return [question, "Only time", "The model has no inputs. It predicts from the earlier readings."];
  const first = inputs.filter(({ share }) => share >= Math.max(0.01, inputs[0].share / 4)).slice(0, 3);
  if (!first.length) return [question, "None stands out", `The model has ${counted(inputs.length, "input")}.`];
  const shares = first.map(({ name, share }) => `${name} explains ${percent(share, 0)}`).join(", ");
  const gain = gainOverTime === null ? "" : ` ${gainInWords(gainOverTime)}`;
  const isIdle = gainOverTime !== null && gainOverTime < 0.02;
  return [
    question,
    isIdle ? "Hardly any" : first.map(({ name }) => name).join(", "),
    `Of the variance, ${shares}.${gain}`,
  ];
}

function gainInWords(gain) {
  return gain < 0.02
    ? "The inputs add next to nothing to time alone."
    : `The inputs cut the error of time alone by ${percent(gain, 0)}.`;
}

function showInputs({ inputs }) {
  byId("causes").hidden = !inputs.length;
  byId("causes-title").replaceChildren(
    "Inputs ",
    small("by the share of the variance that each explains, whatever its unit"),
  );
  const columns = [
    ["Input", "name", ({ name }) => name],
    ["Share", "share", ({ share }) => shareBar(share)],
    ["Delay", "long", ({ delays }) => delaysInWords(delays)],
  ];
  showRanking(columns.slice(0, inputs.some(({ delays }) => delays.length) ? 3 : 2), inputs, "input");
}

function showScores({ scores }, { coverage }) {
  const figures = (values) => values.map((value) => short(value, 3));
  const rows = [
    ["RMSE", ...figures(scores.rmse)],
    ["CRPS", ...figures(scores.crps)],
    ["In the 95% band", percent(coverage), "–", "–"],
  ];
  const headings = ["", "Model", "Last reading", "Average"];
  fillTable(
    "scores",
    headings.map((heading, k) => [heading, k ? "number" : "", (row) => row[k]]),
    rows,
  );
}

function drawEvidence({ scores }, axis) {
  const spread = new Chart(byId("spread-chart"), { ...axis, y: [0.25, 4], isLog: true, shade: [0.8, 1.2] });
  spread.line(
    "mean",
    scores.spread.map(([time, ratio]) => [time, clamp(ratio ?? Infinity, 0.25, 4)]),
  );
  byId("calibration-chart").parentNode.hidden = !scores.calibration.length;
  const calibration = new Chart(byId("calibration-chart"), { x: [0, 100], y: [0, 100] });
  calibration.line(
    "band",
    [
      [0, 0],
      [100, 100],
    ],
    4,
  );
  calibration.line("mean", [[0, 0], ...scores.calibration.map((share, i) => [i + 1, 100 * share])]);
}

function drawPaths({ paths: { time, lines } }, axis) {
  const cells = lines.map(({ name, now }) =>
    element("div", {}, element("h3", {}, `${name} `, small(short(now, 3))), element("canvas", {})),
  );
  byId("paths").replaceChildren(...cells);
  lines.forEach(({ values }, place) => {
    const points = time.map((when, i) => [when, values[i]]).filter(([, value]) => value !== null);
    const sorted = Float64Array.from(points, ([, value]) => value).sort();
    const [least, greatest] = sorted.length ? [sorted[0], sorted.at(-1)] : [0, 1];
    const isLog = least > 0 && greatest > 5 * least;
    const y = isLog ? [least / 1.3, greatest * 1.3] : padded(least, greatest, 0.1);
    new Chart(cells[place].lastChild, { ...axis, y, isLog }).line("mean", points);
  });
}

class SensorView {
  constructor(unit, summary, series) {
    Object.assign(this, { unit, summary, series, spans: [], panes: [readingPane(series), residualPane(series)] });
    const inputs = unit.inputs.length ? `${counted(unit.inputs.length, "input")} and time` : "time";
    this.about = `${unit.model} on ${inputs} · each row predicted before it was learned`;
    const last = series.time.length - 1;
    const isAhead = series.time[last] > summary.latestTime && !Number.isNaN(series.mean[last]); // as between lab results
    const estimate = `Estimate ${bandInWords(series, last)}, at ${series.moment(series.time[last])}. `;
    this.latest = `${isAhead ? estimate : ""}Latest reading ${exact(summary.latest)}`;
  }

  causeAnswer() {
    return inputsAnswer(this.unit);
  }

  async show() {
    byId("upper-title").textContent = "Readings and predictions";
    byId("lower-title").replaceChildren("Standardised residuals ", small("about 95% should lie in the green range"));
    byId("time-unit").hidden = !report.isDated;
    showInputs(this.unit);
    if (this.unit.scores) showScores(this.unit, this.summary);
  }

  async choose() {}

  draw() {
    const axis = { x: timeline.whole, offsetAt: this.series.offsetAt };
    if (this.unit.scores) drawEvidence(this.unit, axis);
    if (byId("internals").open) drawPaths(this.unit, axis);
  }
}
