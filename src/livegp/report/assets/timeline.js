// Two panes on one axis of time, and all ways of moving along it: mouse, wheel, touch, keys and buttons.

const NEAR_PIXELS = { mouse: 8, pen: 12, touch: 24 }; // within which a pointer means an alarm, and not the row beside it
const DRAG_PIXELS = 6; // a shorter move is a click or a tap
const CONTEXT_ROWS = 100; // on each side of an alarm or event that is jumped to
const SCROLLING_MS = 300; // after the page last moved, for which the wheel goes on moving it

class Timeline {
  canvases = [byId("upper-chart"), byId("lower-chart")];
  #pointers = new Map();
  #gesture = null;
  #isDrawPending = false;
  #scrolled = -Infinity;

  // `onMove` is told of each new view once it is drawn.
  constructor(onMove) {
    this.onMove = onMove;
    this.canvases.forEach((canvas, place) => this.#listen(canvas, place));
    byId("previous").onclick = () => this.stepAlarm(-1);
    byId("next").onclick = () => this.stepAlarm(1);
    byId("closer").onclick = () => this.zoom(1 / 2);
    byId("wider").onclick = () => this.zoom(2);
    byId("reset").onclick = () => this.setView(...this.whole);
    addEventListener("keydown", (event) => this.#press(event));
    addEventListener("scroll", (event) => (this.#scrolled = event.timeStamp));
  }

  // The first pane leads: its alarms are stepped through. `spans` are [colour, start, end], drawn behind the rest.
  show(panes, events, spans = []) {
    const { time, alarms, flags } = (this.series = panes[0].series);
    const end = events.some((event) => event.end === null) && report.keyName ? report.span[1] : -Infinity;
    Object.assign(this, { panes, events, spans, charts: [], marked: null, chosen: null, selection: null });
    this.whole = this.view = padded(time[0], Math.max(time.at(-1), end), 0.005);
    this.stops = alarms.filter((row) => !(flags[row - 1] & ALARM)); // an alarm that stands is one stop
    byId("previous").disabled = byId("next").disabled = !alarms.length;
  }

  get span() {
    return this.view[1] - this.view[0];
  }

  get isWhole() {
    return this.span >= 0.9999 * (this.whole[1] - this.whole[0]);
  }

  setView(start, end) {
    const [first, last] = this.whole;
    const span = Math.min(last - first, Math.max(end - start, 4 * this.series.step, (last - first) * 1e-8));
    const left = clamp((start + end - span) / 2, first, last - span);
    this.view = [left, left + span];
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      if (byId("unit").hidden) return;
      this.draw();
      this.onMove();
    });
  }

  move(distance) {
    this.setView(...this.view.map((edge) => edge + distance));
  }

  zoom(factor, centre = this.#markedTime() ?? this.view[0] + this.span / 2) {
    this.setView(...this.view.map((edge) => centre + (edge - centre) * factor));
  }

  // The time of the marked row, if that is in view.
  #markedTime() {
    const when = this.marked && this.panes[this.marked.place].series.time[this.marked.row];
    return this.marked && when >= this.view[0] && when <= this.view[1] ? when : null;
  }

  // Marks the alarm after or before the marked row, or else the view's first or last.
  stepAlarm(direction) {
    const { time, step } = this.series;
    const marked = this.#markedTime();
    const from = marked ?? this.view[direction > 0 ? 0 : 1];
    const ordered = direction > 0 ? this.stops : [...this.stops].reverse();
    const row = ordered.find((stop) => direction * (time[stop] - from) > 0) ?? ordered[0];
    if (row === undefined) return;
    const half = this.isWhole ? CONTEXT_ROWS * step : this.span / 2;
    this.marked = { place: 0, row };
    this.setView(time[row] - half, time[row] + half);
  }

  showEvent(event) {
    const [start, end] = [event.start, event.end ?? this.whole[1]];
    const margin = Math.max(CONTEXT_ROWS * this.series.step, (end - start) / 4);
    const row = this.series.among(this.series.alarms, [start, end])[0] ?? this.series.nearest(start);
    Object.assign(this, { chosen: event, marked: { place: 0, row } });
    this.setView(start - margin, Math.min(end + margin, this.whole[1]));
  }

  draw() {
    const spans = this.events.map((event) => {
      const isRibbon = event.kind === "drift" && event !== this.chosen; // it may outlast many others, and would hide them
      return [event === this.chosen || isRibbon ? "chosen" : "episode", event.start, event.end ?? Infinity, isRibbon];
    });
    const selected = this.selection ? [["rule", ...this.selection]] : [];
    const axis = { x: this.view, offsetAt: this.series.offsetAt, spans: [...this.spans, ...spans, ...selected] };
    this.charts = this.panes.map((pane, place) => pane.draw(this.canvases[place], axis));
    this.#indicate(null);
  }

  // Rings a row in each pane and reads it out: the one `pointed` at, or else the marked one.
  #indicate(pointed) {
    const shown = pointed ?? (this.#markedTime() === null ? null : this.marked);
    const when = shown && this.panes[shown.place].series.time[shown.row];
    this.charts.forEach((chart, place) => {
      const { series, values } = this.panes[place];
      const [, rule, ring] = this.canvases[place].parentNode.children;
      const row = shown && series === this.panes[shown.place].series ? shown.row : series.nearest(when);
      rule.hidden = !shown || when < this.view[0] || when > this.view[1];
      ring.hidden = rule.hidden || series.time[row] !== when || Number.isNaN(values[row]);
      rule.style.left = ring.style.left = `${chart.x(when)}px`;
      ring.style.top = `${chart.inside(values[row])}px`;
    });
    byId("readout").replaceChildren(...(shown ? this.#inWords(shown, when) : [this.#hint()]));
  }

  #inWords({ place, row }, when) {
    const event = this.events.findLast(({ start, end }) => start <= when && when <= (end ?? Infinity));
    const reason = event ? [element("br", {}), event.sentence] : [];
    return [strong(this.series.moment(when)), ` · ${this.panes[place].inWords(row)}`, ...reason];
  }

  #hint() {
    const { stride } = this.series;
    const ways = matchMedia("(pointer: coarse)").matches
      ? "Tap to read a row, drag sideways to move, pinch to zoom."
      : "Drag or scroll to zoom. Shift-drag or ← → to move. Click to mark a row, double-click to show all.";
    return ways + (stride > 1 ? ` Of every ${count(stride)} rows, the most surprising is drawn.` : "");
  }

  #timeAt(pixel) {
    return this.view[0] + ((pixel - MARGIN.left) / Chart.width(this.canvases[0])) * this.span;
  }

  // The alarm under a pointer, or else the row nearest in time.
  #rowAt(place, { x, y }, pointerType) {
    const [{ series, values }, chart] = [this.panes[place], this.charts[place]];
    let [row, least] = [series.nearest(this.#timeAt(x)), NEAR_PIXELS[pointerType] ?? NEAR_PIXELS.mouse];
    for (const alarm of series.among(series.alarms, [this.#timeAt(x - least), this.#timeAt(x + least)])) {
      const distance = Math.hypot(chart.x(series.time[alarm]) - x, chart.inside(values[alarm]) - y);
      if (distance < least) [row, least] = [alarm, distance];
    }
    return { place, row };
  }

  #listen(canvas, place) {
    const spot = (event) => {
      const box = canvas.getBoundingClientRect();
      return { x: event.clientX - box.left, y: event.clientY - box.top };
    };
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, spot(event).x);
      const selects = event.pointerType === "mouse" && !event.shiftKey;
      this.#gesture = { start: spot(event).x, selects, isDrag: this.#pointers.size > 1 };
    };
    canvas.onpointermove = (event) => {
      if (this.#pointers.has(event.pointerId)) this.#drag(event.pointerId, spot(event).x);
      else if (this.charts[place]) this.#indicate(this.#rowAt(place, spot(event), event.pointerType));
    };
    // A pointer is cancelled when the browser takes it over to scroll the page.
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (!this.#pointers.delete(event.pointerId)) return;
      const isDone = event.type === "pointerup";
      if (isDone && !this.#gesture.isDrag) this.marked = this.#rowAt(place, spot(event), event.pointerType);
      this.setView(...((isDone && this.selection) || this.view));
      this.selection = null;
    };
    canvas.onpointerleave = () => this.#indicate(null);
    canvas.ondblclick = () => this.setView(...this.whole);
    canvas.onwheel = (event) => this.#turn(event, spot(event).x);
  }

  #drag(id, pixel) {
    const [gesture, before] = [this.#gesture, this.#pointers.get(id)];
    gesture.isDrag ||= Math.abs(pixel - gesture.start) > DRAG_PIXELS;
    if (!gesture.isDrag) return;
    const other = [...this.#pointers].find(([key]) => key !== id)?.[1];
    this.#pointers.set(id, pixel);
    if (other !== undefined) {
      const [from, to] = [before, pixel].map((x) => Math.max(Math.abs(x - other), NEAR_PIXELS.touch));
      this.zoom(from / to, this.#timeAt(other));
    } else if (gesture.selects) {
      this.selection = [gesture.start, pixel].map((x) => this.#timeAt(x)).sort((a, b) => a - b);
      this.move(0);
    } else this.move(this.#timeAt(before) - this.#timeAt(pixel));
  }

  #turn(event, pixel) {
    const pixels = event.deltaMode ? 32 : 1; // some wheels count lines
    const [across, down] = (event.shiftKey ? [event.deltaX + event.deltaY, 0] : [event.deltaX, event.deltaY]).map(
      (d) => d * pixels,
    );
    const isForPage = event.timeStamp < this.#scrolled + SCROLLING_MS || (down > 0 && this.isWhole);
    if (Math.abs(across) > Math.abs(down)) this.move(this.#timeAt(across) - this.#timeAt(0));
    else if (event.ctrlKey)
      this.zoom(Math.exp(clamp(down, -30, 30) / 100), this.#timeAt(pixel)); // a touchpad's pinch
    else if (isForPage) return;
    else this.zoom(Math.exp(down / 400), this.#timeAt(pixel));
    event.preventDefault();
  }

  #press(event) {
    const action = {
      ArrowLeft: () => this.move(-this.span / 5),
      ArrowRight: () => this.move(this.span / 5),
      "+": () => this.zoom(1 / 2),
      "=": () => this.zoom(1 / 2),
      "-": () => this.zoom(2),
      0: () => this.setView(...this.whole),
      n: () => this.stepAlarm(1),
      p: () => this.stepAlarm(-1),
    }[event.key];
    if (!action || byId("unit").hidden || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
