// One series of rows, unpacked.

const [ALARM, SHIFT, FAULT_CODE] = [1, 2, 8];

async function unpack({ size, text }) {
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const bytes = new Uint8Array(planes.length);
  const length = planes.length / size;
  for (let plane = 0; plane < size; plane++) {
    for (let i = 0; i < length; i++) bytes[i * size + plane] = planes[plane * length + i];
  }
  return new { 1: Uint8Array, 2: Int16Array, 4: Float32Array, 8: Float64Array }[size](bytes.buffer);
}

// The median of `value(row)` over evenly spaced rows from `first` to before `last`.
function typical(first, last, value) {
  const values = Float64Array.from({ length: 99 }, (_, k) => value(first + Math.floor((k * (last - first)) / 99)));
  const known = values.filter(Number.isFinite).sort();
  return known[known.length >> 1] ?? 0;
}

class Series {
  static async load({ arrays, level, stride }) {
    const entries = await Promise.all(Object.entries(arrays).map(async ([name, array]) => [name, await unpack(array)]));
    return new Series(Object.fromEntries(entries), level, stride);
  }

  constructor(raw, level, stride) {
    const { time, y, std, flags, offset, badInputs } = raw;
    const [ordinary, mean, low, high, z] = Array.from({ length: 5 }, () => new Float64Array(time.length));
    const [alarms, shifts] = [[], []];
    for (let i = 0; i < time.length; i++) {
      mean[i] = raw.mean[i] + level;
      low[i] = mean[i] - std[i] * raw.below[i];
      high[i] = mean[i] + std[i] * raw.above[i];
      z[i] = (y[i] - mean[i]) / std[i];
      ordinary[i] = flags[i] & (ALARM | FAULT_CODE) ? NaN : y[i];
      if (flags[i] & ALARM) alarms.push(i);
      if (flags[i] & SHIFT) shifts.push(i);
    }
    const step = typical(1, time.length, (i) => time[i] - time[i - 1]);
    const gap = Math.max(20 * step, (time.at(-1) - time[0]) / 50); // an outage, across which no line is drawn
    Object.assign(this, { time, y, flags, offset, badInputs, ordinary, mean, low, high, z });
    Object.assign(this, { alarms, shifts, step, gap, stride });
  }

  // The rows from `first` to before `last` lie within a range of time.
  rowsIn([start, end]) {
    return [search(this.time, start), search(this.time, end + Math.abs(end) * Number.EPSILON)];
  }

  // Those of some sorted `rows` that lie within a range of time.
  among(rows, range) {
    return rows.slice(...this.rowsIn(range).map((row) => search(rows, row)));
  }

  nearest(when) {
    const { time } = this;
    const after = Math.min(search(time, when), time.length - 1);
    return after && when - time[after - 1] < time[after] - when ? after - 1 : after;
  }

  offsetAt = (when) => this.offset[this.nearest(when)];
  moment = (when) => moment(when, this.offsetAt(when));

  // The ordinary readings and a typical band. A far spike, or a very wide early band, would flatten all else.
  valueRange(view) {
    const { y, ordinary, mean, low, high } = this;
    const [start, end] = this.rowsIn(view);
    const [first, last] = [Math.max(0, start - 1), Math.min(y.length, end + 1)];
    let [least, greatest] = [Infinity, -Infinity];
    for (let i = first; i < last; i++) {
      const value = Number.isNaN(ordinary[i]) ? mean[i] : ordinary[i];
      if (value < least) least = value;
      if (value > greatest) greatest = value;
    }
    if (least > greatest) least = greatest = 0;
    least -= typical(first, last, (i) => mean[i] - low[i]);
    greatest += typical(first, last, (i) => high[i] - mean[i]);
    const alarms = this.among(this.alarms, view).filter((i) => !(this.flags[i] & FAULT_CODE));
    const reach = alarms.length > (last - first) / 20 ? Infinity : 2 * (greatest - least); // so many are no spikes
    const near = alarms.map((i) => y[i]).filter((value) => value > least - reach && value < greatest + reach);
    return padded(
      near.reduce((a, b) => Math.min(a, b), least),
      near.reduce((a, b) => Math.max(a, b), greatest),
      0.04,
    );
  }
}
