// <zoom-chart> draws a Chart of charts.py with uPlot: plots over one axis, which zoom together.

const FONT = "11px Inter, system-ui, sans-serif", LEFT = 68, RIGHT = 24, LABEL_HEIGHT = 13, NEWEST_CELLS = 100;
const LETTER = 6.2, longest = (texts) => Math.max(...texts.flatMap((text) => text.split("\n")).map(({ length }) => length));
const WHOLE_NUMBERS = Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((times) => times * 10 ** power)).flat();
const SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400, 604800, 2592000];
const axisStyle = () => ({
  font: FONT, stroke: () => colour("dim"), gap: 3,
  grid: { show: false }, ticks: { size: 4, width: 1, stroke: () => colour("dim") },
});

// Seconds since 1970, or else since some other origin. `apart` is how far the next such label may be.
function moment(seconds, apart, dated = false) {
  const digits = clamp(-Math.floor(Math.log10(apart || 1)), 0, 3);
  if (seconds < 1e9) return `${seconds.toFixed(digits)} s`;
  const text = new Date(Math.round(seconds * 1000)).toISOString().replace("T", " "), end = digits ? 20 + digits : 19;
  return dated ? `${text.slice(0, end)} UTC` : apart >= 3600 ? text.slice(5, 16) : text.slice(11, end);
}

const firstOfRange = (label) => label.split(" to ")[0];

// For each unit of an axis: the labels of its ticks, and the words for a place on it.
const AXES = {
  count: {
    incrs: WHOLE_NUMBERS,
    ticks({ edges, numbers, spans_s }, xs) {
      const cells = xs.map((x) => cellAt(edges, x));
      const times = spans_s.length ? cells.map((i, k) => {
        const [start, end] = spans_s[i];
        return start + ((end - start) * (xs[k] - edges[i])) / (edges[i + 1] - edges[i]);
      }) : [];
      const apart = (times.at(-1) - times[0]) / (times.length - 1);
      return cells.map((i, k) => (xs[k] > edges.at(-1) ? "" : [
        Math.round(numbers[i] + 0.5 + xs[k] - edges[i + 1]).toLocaleString("en"), k in times && moment(times[k], apart),
      ].filter(Boolean).join("\n")));
    },
    place({ name, edges, numbers, spans_s }, x) {
      const i = cellAt(edges, x), first = numbers[i] + 1 - (edges[i + 1] - edges[i]), span = spans_s[i];
      const [from, to] = [first, numbers[i]].map((number) => number.toLocaleString("en"));
      return [from === to ? `${name} ${to}` : `${name}s ${from} to ${to}`, span && moment(span[1], span[1] - span[0], true)];
    },
  },
  label: {
    incrs: WHOLE_NUMBERS,
    ticks: ({ edges, labels }, xs) => xs.map((x) => firstOfRange(labels[cellAt(edges, x)])),
    place: ({ name, edges, labels }, x) => [`${name} ${labels[cellAt(edges, x)]}`.trim()],
  },
  clock: {
    incrs: [0.1, 0.2, 0.5, ...SECONDS],
    ticks: (axis, xs) => xs.map((x) => moment(x, xs[1] - xs[0])),
    place: ({ edges }, x) => [moment(edges[cellAt(edges, x) + 1], 1, true)],
  },
  ns: {
    ticks: (axis, xs) => distinctLabels(xs, duration),
    place: (axis, x) => [`at ${duration(x, 6)}`],
  },
};

// One plot of a chart: its uPlot, the labels over it, and the readout of the place that the reader points at.
class PlotView {
  spot = null;

  constructor(owner, index) {
    Object.assign(this, { owner, index });
    this.heading = make("h2");
    this.layer = make("div.layer");
    this.readout = make("output", { hidden: true });
    this.box = make("div.plot", { tabIndex: 0, role: "group", onkeydown: (event) => this.press(event) });
    this.box.onblur = () => this.point(null);
    owner.append(this.heading, this.box);
    this.u = new uPlot(this.options(), this.data(), this.box);
    this.box.append(this.layer, this.readout);
    const { over } = this.u;
    over.onpointerdown = over.onpointermove = ({ clientX, clientY }) => {
      const { left, top, height } = over.getBoundingClientRect(), rows = this.plot.rows?.length ?? 1;
      this.point({ x: this.u.posToVal(clientX - left, "x"), row: Math.floor((rows * (clientY - top)) / height) });
    };
    over.onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.point(null);
    over.ondblclick = () => owner.zoomTo(null);
  }

  get axis() { return this.owner.chart.axis; }
  get plot() { return this.owner.chart.plots[this.index]; }
  get kind() { return PLOTS[this.plot.type]; }
  get axisHeight() { return this.index < this.owner.chart.plots.length - 1 ? 6 : this.axis.spans_s.length ? 40 : 24; }

  data() { return this.kind.data?.(this.plot, this.axis) ?? [this.owner.extent(), [null, null]]; }
  size() { return { width: this.owner.clientWidth, height: this.kind.height(this.plot) + this.axisHeight + 6 }; }

  options() {
    const { owner, kind } = this, unit = AXES[this.axis.unit], ranged = Boolean(kind.range);
    const select = (u) => {
      const { left, width } = u.select;
      u.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      if (width > 4) owner.zoomTo([left, left + width].map((x) => u.posToVal(x, "x")));
    };
    return {
      ...this.size(),
      padding: [6, RIGHT, 0, 0],
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, drag: { setScale: false } },
      scales: {
        x: { time: false, range: () => owner.range() },
        y: { range: () => kind.range?.(this.plot, this.axis, owner.range()) ?? [0, 1] },
      },
      series: [{}, ...(kind.series?.(this.plot) ?? [{}])],
      axes: [{
        ...axisStyle(), size: this.axisHeight, space: () => Math.max(90, 16 + LETTER * longest(this.axis.labels.map(firstOfRange))),
        ...(this.axisHeight === 6 && { ticks: { show: false } }),
        ...(unit.incrs && { incrs: unit.incrs }),
        values: (u, xs) => (this.axisHeight > 6 ? unit.ticks(this.axis, xs) : []).map((text, i) =>
          (LEFT + u.valToPos(xs[i], "x") + (LETTER * longest([text])) / 2 > u.width + 2 ? "" : text)),
      }, {
        ...axisStyle(), size: LEFT, space: 32, ticks: { show: false },
        grid: { show: ranged, width: 1, stroke: () => colour("line") },
        values: (u, ys) => (ranged ? distinctLabels(ys, UNITS[this.plot.unit]) : []),
      }],
      hooks: { setSelect: [select], draw: [(u) => this.draw(u)] },
    };
  }

  update() {
    const { title, note } = this.plot;
    patch(this.heading, title, make("span.dim", note), make("span.legend", this.kind.legend(this.plot)));
    this.box.ariaLabel = `${title}. Arrow keys read its values; plus, minus and zero zoom.`;
    this.u.batch(() => {
      this.u.setSize(this.size());
      this.u.setData(this.data());
    });
  }

  draw(u) {
    const { left, top, width, height } = u.bbox;
    u.ctx.save();
    u.ctx.beginPath();
    u.ctx.rect(left, top, width, height);
    u.ctx.clip();
    this.kind.draw?.(u, this.plot, this.axis);
    u.ctx.restore();
    this.layer.replaceChildren(...(this.index ? [] : this.marks(u)), ...this.rowLabels(u));
    this.point(this.spot);
  }

  placed(node, box) {
    for (const [side, length] of Object.entries(box)) node.style[side] = `${length}px`;
    return node;
  }

  marks(u) {
    const [from, to] = this.owner.range(), height = u.bbox.height / uPlot.pxRatio, taken = [];
    const at = (x) => LEFT + u.valToPos(clamp(x, from, to), "x");
    return this.owner.chart.marks.filter(({ start, end }) => end >= from && start <= to).flatMap((mark) => {
      const left = at(mark.start), width = Math.max(at(mark.end) - left, 1), length = LETTER * mark.label.length;
      const band = this.placed(make(`div.mark.${mark.tone}`), { left, width, top: 6, height });
      const start = left + 5 + length < at(to) ? left + 5 : Math.max(left - length - 4, LEFT);
      if (taken.some(([a, b]) => start < b && start + length > a)) return [band];
      taken.push([start, start + length]);
      const label = make(`span.mark-label.${mark.tone}${start < left ? ".before" : ""}`, mark.label);
      return [band, this.placed(label, { left: start, width: length, top: 6 })];
    });
  }

  // Where not all fit, those of blamed rows come first.
  rowLabels(u) {
    const rows = this.plot.rows ?? [], height = u.bbox.height / uPlot.pxRatio / rows.length, named = [];
    const every = 2 ** Math.max(Math.ceil(Math.log2(LABEL_HEIGHT / height)), 0), all = [...rows.keys()];
    for (const index of [...all.filter((i) => rows[i].blamed), ...all.filter((i) => i % every === 0)]) {
      if (named.every((other) => Math.abs(other - index) * height >= LABEL_HEIGHT)) named.push(index);
    }
    return named.map((index) => this.placed(
      make(`span.row-label.${rows[index].blamed ? "bad" : ""}`, rows[index].label),
      { width: LEFT - 5, top: 6 + (index + 0.5) * height - LABEL_HEIGHT / 2 },
    ));
  }

  point(spot) {
    const { plot, axis, readout, u } = this, [from, to] = this.owner.range(), rows = plot.rows?.length ?? 1;
    this.spot = spot && { x: clamp(spot.x, from, to), row: clamp(spot.row, 0, rows - 1) };
    this.layer.querySelector(".spot")?.remove();
    readout.hidden = !spot;
    if (!spot) return;
    const { x, row } = this.spot, [width, height] = [u.bbox.width, u.bbox.height].map((side) => side / uPlot.pxRatio);
    const values = x > axis.edges.at(-1) ? [] : [
      AXES[axis.unit].place(axis, x).filter(Boolean).join(", "),
      ...this.kind.describe(plot, axis, x, row, (to - from) / width),
    ];
    const marks = this.owner.chart.marks.filter(({ start, end }) => start <= x && x <= end).map(({ label }) => label);
    patch(readout, [...values, ...marks].filter(Boolean).join("\n"));
    const left = LEFT + u.valToPos(x, "x"), top = 6 + (row * height) / rows;
    this.layer.append(this.placed(make("div.spot"), { left, top, height: height / rows }));
    this.placed(readout, { left: 0 });
    const beside = left + 12 + readout.offsetWidth < u.width ? left + 12 : left - 12 - readout.offsetWidth;
    this.placed(readout, { left: Math.max(beside, 0), top: plot.rows ? top - readout.offsetHeight - 4 : top + 18 });
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { owner } = this, row = this.spot?.row ?? 0, stops = this.kind.stops(this.plot, this.axis, owner.range(), row);
    const here = this.spot?.x ?? owner.range()[1];
    const go = (x, down = 0) => {
      owner.reveal(x);
      this.point({ x, row: row + down });
    };
    const action = {
      ArrowLeft: () => go(stops.findLast((x) => x < here) ?? owner.extent()[0]),
      ArrowRight: () => go(stops.find((x) => x > here) ?? Math.max(stops.at(-1), here)),
      ArrowUp: () => go(here, -1),
      ArrowDown: () => go(here, 1),
      Home: () => go(Math.min(stops[0], here)),
      End: () => go(stops.at(-1)),
      Escape: () => this.point(null),
      "+": () => owner.zoomBy(0.5),
      "=": () => owner.zoomBy(0.5),
      "-": () => owner.zoomBy(2),
      0: () => owner.zoomTo(null),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

customElements.define("zoom-chart", class extends HTMLElement {
  #chart; #text; #layout; #zoom = null; #views = []; #width = 0;
  #resized = new ResizeObserver(() => this.clientWidth !== this.#width && requestAnimationFrame(this.#draw));

  get chart() { return this.#chart; }

  // A zoom that shows the newest values goes on showing them.
  set chart(chart) {
    const text = JSON.stringify(chart), end = this.#chart && this.extent()[1];
    if (text === this.#text) return;
    [this.#chart, this.#text] = [chart, text];
    if (this.#zoom?.[1] >= end) this.#zoom = this.#zoom.map((x) => x + this.extent()[1] - end);
    this.zoomTo(this.#zoom);
  }

  connectedCallback() {
    if (this.#chart) this.#draw();
    else this.chart = JSON.parse(this.textContent);
    this.#resized.observe(this);
    addEventListener("themechange", this.#draw);
  }

  disconnectedCallback() {
    this.#resized.disconnect();
    removeEventListener("themechange", this.#draw);
    this.#clear();
  }

  extent() {
    const { axis: { edges }, marks } = this.#chart;
    return [edges[0], Math.max(edges.at(-1), ...marks.map(({ end }) => end))];
  }

  range() { return this.#zoom ?? this.extent(); }

  zoomTo(range) {
    const [least, most] = this.extent(), finest = this.#chart.axis.unit === "ns" ? 1000 : 3;
    const length = range ? Math.max(range[1] - range[0], finest) : Infinity, from = range && clamp(range[0], least, most - length);
    this.#zoom = length < most - least ? [from, from + length < most - length / 1e6 ? from + length : most] : null;
    this.#draw();
  }

  zoomBy(factor) {
    const [from, to] = this.range(), centre = this.#views.find(({ spot }) => spot)?.spot.x ?? (from + to) / 2;
    this.zoomTo([from, to].map((x) => centre + (x - centre) * factor));
  }

  panBy(share) {
    const [from, to] = this.range();
    this.zoomTo([from, to].map((x) => x + share * (to - from)));
  }

  reveal(x) {
    const [from, to] = this.range();
    if (x < from || x > to) this.panBy((x - (from + to) / 2) / (to - from));
  }

  #clear() {
    for (const { u } of this.#views) u.destroy();
    [this.#views, this.#layout] = [[], null];
    this.replaceChildren();
  }

  #draw = () => {
    if (!this.isConnected) return;
    const { axis, plots, note } = this.#chart;
    const layout = JSON.stringify([axis.unit, plots.map(({ type, series }) => [type, series?.map(({ name }) => name)])]);
    if (layout !== this.#layout) {
      this.#clear();
      [this.#layout, this.#views] = [layout, plots.map((_, index) => new PlotView(this, index))];
      this.append(make("div.controls"));
    }
    this.#width = this.clientWidth;
    for (const view of this.#views) view.update();
    // The press must not take the focus, as the plot would then forget the place to zoom in on.
    const onmousedown = (event) => event.preventDefault();
    const button = (text, ariaLabel, onclick) => make("button", { type: "button", ariaLabel, onclick, onmousedown }, text);
    const newest = axis.spans_s.length > NEWEST_CELLS || (axis.unit === "clock" && axis.edges.length > NEWEST_CELLS);
    patch(this.lastChild, make("p.dim", note), make("div",
      button("‹", "Earlier", () => this.panBy(-0.5)),
      button("+", "Zoom in", () => this.zoomBy(0.5)),
      button("−", "Zoom out", () => this.zoomBy(2)),
      button("›", "Later", () => this.panBy(0.5)),
      newest && button("Newest", null, () => this.zoomTo([axis.edges.at(-1 - NEWEST_CELLS), this.extent()[1]])),
      button("All", null, () => this.zoomTo(null))));
  };
});
