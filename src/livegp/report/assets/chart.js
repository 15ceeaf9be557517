// Axes and marks on a canvas. Long series are drawn as one extent per pixel column, so cost does not grow with ink.

const MARGIN = { left: 58, right: 12, top: 8, bottom: 22 };

const palette = getComputedStyle(document.documentElement);
const colour = (name) => palette.getPropertyValue(`--${name}`);

function padded(low, high, margin) {
  const room = (high - low) * margin || Math.abs(high) * 1e-3 || 1;
  return [low - room, high + room];
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.min(50, Math.floor(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function numberTicks(low, high, most) {
  const step = roundStep((high - low) / most);
  const digits = Math.min(16, Math.ceil(Math.log10(Math.max(-low, high) / step)) + 2);
  return multiples(low, high, step).map((value) => [value, short(value, Math.max(1, digits))]);
}

function logTicks(low, high, most) {
  if (high / low < 100) {
    const powers = multiples(Math.log10(low) - 1, Math.log10(high), 1);
    const values = powers.flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power));
    return values.filter((value) => value >= low && value <= high).map((value) => [value, short(value)]);
  }
  const step = Math.ceil(Math.log10(high / low) / most);
  return multiples(Math.log10(low), Math.log10(high), step).map((power) => [10 ** power, short(10 ** power)]);
}

function dateTicks(low, high, most) {
  const least = (high - low) / most;
  if (least > 14 * DAY) {
    const months =
      [1, 2, 3, 6].find((n) => n * 30.5 * DAY >= least) ?? 12 * Math.max(1, roundStep(least / (365.25 * DAY)));
    const month = (time) => new Date(time).getUTCFullYear() * 12 + new Date(time).getUTCMonth();
    return multiples(month(low) + 1, month(high), months)
      .map((n) => new Date(0).setUTCFullYear(0, n))
      .map((time) => [time, isoTime(time).slice(0, months < 12 ? 7 : 4)]);
  }
  const seconds = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200];
  const steps = [...seconds.map((n) => n * 1e3), DAY, 2 * DAY, 7 * DAY, 14 * DAY];
  const step = least < 500 ? Math.max(1, roundStep(least)) : steps.find((n) => n >= least);
  const [start, end] = step >= DAY ? [0, 10] : step >= 6e4 ? [5, 16] : [11, 23];
  return multiples(low, high, step).map((time) => [time, isoTime(time).slice(start, end)]);
}

// Ticks at round times of the data's own clock.
function localTicks(low, high, most, offsetAt) {
  const ahead = offsetAt(low) * MINUTE;
  return dateTicks(low + ahead, high + ahead, most).flatMap(([local, label]) => {
    const offset = offsetAt(local - ahead);
    const time = local - offset * MINUTE;
    return offsetAt(time) === offset && time >= low && time <= high ? [[time, label]] : []; // summer time skips an hour
  });
}

// The first index at which the sorted `values` reach `target`.
function search(values, target) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < target) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Chart {
  // Clears `canvas` and draws axes for the ranges `x` and `y`. `shade` is a range of y to mark as healthy, and `spans`
  // are [colour, start, end] in x. With `offsetAt`, which gives the minutes ahead of UTC, x is the page's time.
  constructor(canvas, { x, y, offsetAt = null, isLog = false, shade = null, spans = [] }) {
    const ratio = window.devicePixelRatio || 1;
    [canvas.width, canvas.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
    const pen = (this.pen = canvas.getContext("2d"));
    pen.scale(ratio, ratio);
    pen.font = "11px system-ui, sans-serif";
    const height = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    const yTicks = (isLog ? logTicks : numberTicks)(...y, height / 24);
    const width = Chart.width(canvas);
    const warp = isLog ? Math.log : (value) => value;
    const [bottom, top] = y.map(warp);
    Object.assign(this, { range: x, width, height });
    this.x = (value) => MARGIN.left + (width * (value - x[0])) / (x[1] - x[0]);
    this.y = (value) => MARGIN.top + height * clamp((top - warp(value)) / (top - bottom), -1, 2);
    for (const span of spans) this.column(...span);
    if (shade) this.box("healthy", MARGIN.left, width, this.inside(shade[1]), this.inside(shade[0]));
    pen.textAlign = "right";
    for (const [value, label] of yTicks) {
      this.box("rule", MARGIN.left, width, this.y(value), this.y(value));
      this.label(label, MARGIN.left - 6, this.y(value) + 4, MARGIN.left - 6);
    }
    pen.textAlign = "center";
    const ticks = offsetAt && report.isDated ? localTicks : numberTicks;
    for (const [value, label] of ticks(...x, Math.max(3, width / 85), offsetAt)) {
      this.box("rule", this.x(value), 1, MARGIN.top, MARGIN.top + height);
      const half = pen.measureText(label).width / 2;
      this.label(label, Math.min(this.x(value), canvas.clientWidth - half), MARGIN.top + height + 15);
    }
    pen.rect(MARGIN.left - 5, 0, width + 10, height + MARGIN.top + 4);
    pen.clip();
  }

  static width(canvas) {
    return Math.max(1, canvas.clientWidth - MARGIN.left - MARGIN.right);
  }

  // The pixel of `value`, or of the nearer edge if it is off the chart.
  inside(value) {
    return clamp(this.y(value), MARGIN.top, MARGIN.top + this.height);
  }

  label(text, x, y, widest) {
    this.pen.fillStyle = colour("faint");
    this.pen.fillText(text, x, y, widest);
  }

  box(name, left, width, top, bottom) {
    this.pen.fillStyle = colour(name);
    this.pen.fillRect(left, top, width, Math.max(1, bottom - top));
  }

  // The chart's whole height, or its top, between two times, and wide enough to see.
  column(name, start, end = start, isRibbon = false) {
    if (end < this.range[0] || start > this.range[1]) return;
    const [left, right] = [start, end].map((time) => this.x(clamp(time, ...this.range)));
    const margin = name === "shift" ? 0.5 : 2;
    this.box(name, left - margin, right - left + 2 * margin, MARGIN.top, MARGIN.top + (isRibbon ? 7 : this.height));
  }

  trace(points) {
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(this.x(x), this.y(y));
  }

  line(name, points, width = 1.3) {
    this.trace(points);
    Object.assign(this.pen, { strokeStyle: colour(name), lineWidth: width, lineJoin: "bevel" });
    this.pen.stroke();
  }

  // [time, least, greatest] of `low` and `high` over each pixel column, or of each row where they are few.
  // They come in runs, which end where there is no value for longer than `gap`.
  extents({ time, gap }, low, high = low) {
    const first = Math.max(0, search(time, this.range[0]) - 1);
    const last = Math.min(time.length, search(time, this.range[1]) + 1);
    const pixel = last - first > 3 * this.width ? (this.range[1] - this.range[0]) / this.width : 0;
    const runs = [];
    for (let row = first, before = -Infinity; row < last;) {
      const start = time[row];
      let [least, greatest] = [Infinity, -Infinity];
      do {
        if (low[row] < least) least = low[row];
        if (high[row] > greatest) greatest = high[row];
      } while (++row < last && time[row] < start + pixel);
      if (least > greatest) continue;
      if (start - before > gap) runs.push([]);
      runs.at(-1).push([start, least, greatest]);
      before = time[row - 1];
    }
    return runs;
  }

  band(name, runs) {
    this.pen.fillStyle = colour(name);
    for (const run of runs) {
      this.trace([...run.map(([t, low]) => [t, low]), ...run.map(([t, , high]) => [t, high]).reverse()]);
      this.pen.fill();
    }
  }

  curve(name, runs) {
    for (const run of runs)
      this.line(
        name,
        run.flatMap(([t, low, high]) => [
          [t, low],
          [t, high],
        ]),
        1,
      );
  }

  dots(name, runs) {
    const extents = runs.flat();
    const size = extents.length > this.width / 2 ? 1.5 : 3;
    this.pen.fillStyle = colour(name);
    for (const [time, low, high] of extents) {
      this.pen.globalAlpha = low < high ? 0.3 : 1; // a bar of many readings lets the band show through
      this.pen.fillRect(this.x(time) - size / 2, this.y(high) - size / 2, size, this.y(low) - this.y(high) + size);
    }
    this.pen.globalAlpha = 1;
  }

  // Discs at some `rows` of a series, each spot once. One that is off the chart stands at its edge.
  discs(name, rows, time, values) {
    const drawn = new Set();
    this.pen.fillStyle = colour(name);
    for (const row of rows) {
      const [x, y] = [this.x(time[row]), this.inside(values[row])];
      const spot = (x >> 1) * 4096 + (y >> 1);
      if (drawn.has(spot)) continue;
      drawn.add(spot);
      this.pen.beginPath();
      this.pen.arc(x, y, rows.length > this.width / 4 ? 2 : 3.5, 0, 2 * Math.PI);
      this.pen.fill();
    }
  }
}
