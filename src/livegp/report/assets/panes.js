// The kinds of chart over time. A pane has a `series`, the `values` that are pointed at, `draw`, and a row in words.

function bandInWords({ mean, low, high }, i) {
  const digits = clamp(3 + Math.ceil(Math.log10(Math.abs(mean[i]) / (high[i] - low[i]))) || 4, 4, 12);
  const [expected, bottom, top] = [mean, low, high].map((values) => short(values[i], digits));
  return `${expected} (${bottom} to ${top})`;
}

function rowInWords(series, i) {
  const { y, mean, low, high, z, flags, badInputs } = series;
  const parts = [Number.isNaN(y[i]) ? "no reading" : `reading ${exact(y[i])}`];
  if (!Number.isNaN(mean[i])) parts.push(`predicted ${bandInWords(series, i)}`);
  if (flags[i] & FAULT_CODE) parts.push("alarm: this is a fault code, and was not learned");
  else if (flags[i] & ALARM && !Number.isNaN(z[i])) {
    const departure = `${short(Math.abs(z[i]), 2)} standard deviations too ${z[i] > 0 ? "high" : "low"}`;
    parts.push(`alarm: ${y[i] < low[i] || y[i] > high[i] ? departure : "a departure over several readings"}`);
  } else if (!Number.isNaN(z[i])) parts.push(`z ${short(z[i], 2)}`);
  if (flags[i] & SHIFT) parts.push("lasting shift");
  if (badInputs?.[i]) parts.push(report.badInputs[badInputs[i]]);
  return parts.join(" · ");
}

function readingPane(series) {
  const { time, y, ordinary, mean, low, high } = series;
  function draw(canvas, axis) {
    const shifts = series.among(series.shifts, axis.x).map((row) => ["shift", time[row]]);
    const chart = new Chart(canvas, { ...axis, y: series.valueRange(axis.x), spans: [...axis.spans, ...shifts] });
    chart.band("band", chart.extents(series, low, high));
    chart.dots("reading", chart.extents(series, ordinary));
    chart.curve("mean", chart.extents(series, mean));
    chart.discs("alarm", series.among(series.alarms, axis.x), time, y);
    return chart;
  }
  return { series, values: y, draw, inWords: (row) => rowInWords(series, row) };
}

function residualPane(series) {
  function draw(canvas, axis) {
    const chart = new Chart(canvas, { ...axis, y: [-6.5, 6.5], shade: [-2, 2] });
    chart.dots("faint", chart.extents(series, series.z));
    chart.discs("alarm", series.among(series.alarms, axis.x), series.time, series.z);
    return chart;
  }
  return { ...readingPane(series), values: series.z, draw };
}

function scorePane(series) {
  const { time, y, flags } = series;
  const LOWEST = 0.1;
  const values = y.map((score) => Math.max(score, LOWEST));
  function draw(canvas, axis) {
    const highest = values.subarray(...series.rowsIn(axis.x)).reduce((a, b) => (b > a ? b : a), 2);
    const chart = new Chart(canvas, { ...axis, y: [LOWEST, 1.3 * Math.min(highest, 1e4)], isLog: true });
    chart.line(
      "alarm",
      axis.x.map((when) => [when, 1]),
    );
    chart.curve("reading", chart.extents(series, values));
    chart.discs("alarm", series.among(series.alarms, axis.x), time, values);
    return chart;
  }
  const inWords = (i) =>
    Number.isNaN(y[i]) ? "not judged" : `score ${short(y[i], 3)}${flags[i] & ALARM ? " · alarm" : ""}`;
  return { series, values, draw, inWords };
}
