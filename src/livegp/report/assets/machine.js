// The parts of the page that belong to a watched machine.

const RELATIONS = { alone: "nothing else explains it", unwatched: "not watched" };

// The sensors with their part in an event, the largest first, and then all others.
function byPart(sensors, event) {
  const parts = new Map((event?.parts ?? []).map(([channel, share, error]) => [channel, { share, error }]));
  const ranked = sensors.map((sensor, channel) => ({ ...sensor, ...parts.get(channel) }));
  return ranked.sort((a, b) => (b.share ?? 0) - (a.share ?? 0));
}

const signed = (value) => (value > 0 ? "+" : "") + short(value, 3);
const whenLearned = (cell) => (sensor) => (sensor.learned && sensor.learned.low !== null ? cell(sensor.learned) : "");

class MachineView {
  constructor(unit, summary, series) {
    const firstJudged = series.y.findIndex((score) => !Number.isNaN(score));
    this.spans = firstJudged ? [["healthy", -Infinity, series.time[firstJudged - 1] ?? Infinity]] : [];
    Object.assign(this, { unit, series, panes: [scorePane(series)] });
    this.event = unit.events.findLast(({ parts }) => parts.length);
    this.about = `${counted(unit.sensors.length, "sensor")}, judged against ${counted(unit.counts.reference, "healthy row")}`;
    this.latest = `Latest score ${short(summary.latest, 3)}`;
  }

  causeAnswer() {
    const question = "Which sensor is worst?";
    if (!this.event) return [question, "None", "No sensor has had a part in an alarm."];
    const [{ name, share, error }] = byPart(this.unit.sensors, this.event);
    const departure =
      error === null
        ? ""
        : `, and read ${short(Math.abs(error), 3)} ${error > 0 ? "above" : "below"} its expected value`;
    return [question, name, `It accounts for ${percent(share, 0)} of the latest event${departure}.`];
  }

  async show() {
    byId("upper-title").replaceChildren("Score ", small("the furthest that any sensor is from normal; 1 is the limit"));
    await this.choose(this.event, address().get("sensor"));
  }

  // Ranks the sensors for an event, and charts the one of this `name`, or else the first.
  async choose(event, name = null) {
    const sensors = byPart(this.unit.sensors, event);
    const scope = event
      ? `by their part in the event of ${this.series.moment(event.start)}`
      : "as the healthy rows showed them";
    byId("causes-title").replaceChildren("Sensors ", small(`${scope}; choose one to chart it`));
    const columns = [
      ["Sensor", "name", (sensor) => element("button", {}, sensor.name)],
      ["Part", "share", ({ share }) => shareBar(share)],
      ["Off by", "number", ({ error }) => (Number.isFinite(error) ? signed(error) : "")],
      ["Healthy range", "number", whenLearned(({ low, high }) => `${short(low)} to ${short(high)}`)],
      ["Alarms at a bias of", "number", whenLearned((learned) => short(learned.smallest_bias, 2))],
      [
        "Estimated from",
        "note",
        ({ learned }) => (learned ? (RELATIONS[learned.model] ?? learned.reads.join(", ")) : ""),
      ],
    ];
    const rows = showRanking(event ? columns : [columns[0], ...columns.slice(3)], sensors, "sensor");
    sensors.forEach((sensor, place) => {
      if (!sensor.series) return;
      rows[place].className = "opens";
      rows[place].onclick = async () => {
        await this.#chart(sensor, rows, place);
        amend({ sensor: sensor.name });
        byId("lower-chart").scrollIntoView({ block: "nearest", behavior: "smooth" });
      };
    });
    const place = Math.max(
      0,
      sensors.findIndex((sensor) => sensor.name === name),
    );
    if (sensors[place].series) await this.#chart(sensors[place], rows, place);
  }

  async #chart({ name, series }, rows, place) {
    this.wanted = name;
    const pane = readingPane(await Series.load(series));
    if (this.wanted !== name) return; // another was chosen meanwhile
    this.panes[1] = { ...pane, inWords: (row) => `${name} · ${pane.inWords(row)}` };
    rows.forEach((row, k) => row.setAttribute("aria-current", k === place));
    byId("lower-title").replaceChildren(`${name} `, small("beside what the other sensors imply"));
    if (timeline.panes !== this.panes) return;
    if (timeline.marked?.place) timeline.marked = null;
    timeline.draw();
  }

  draw() {}
}
