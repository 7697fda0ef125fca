// Parallel coordinates on uPlot, with axes that can be brushed by pointer or keyboard.

const TOP = 44, BOTTOM = 12, SIDE = 60, HEIGHT = 380, AXIS_ROOM = 96, KEY_STEP = 0.05, MOST_NAMES = 300;

function formatter(name, logs) {
  // Nobody reads a natural logarithm at a glance.
  if (logs.includes(name)) return (value, digits) => `${Math.exp(value).toPrecision(digits)}×`;
  if (name.endsWith("_ns")) return duration;
  const units = name.endsWith("_bytes") ? [[1e9, " GB"], [1e6, " MB"], [1e3, " kB"], [0, " B"]] : [];
  return (value, digits) => {
    const [size, unit] = units.find(([least]) => Math.abs(value) >= least) ?? [1, ""];
    return Number((value / (size || 1)).toPrecision(digits)) + unit;
  };
}

// Places values from 0 to 1; by their logarithm where a few large ones would flatten the rest.
function scale(values) {
  const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
  const least = sorted[0] ?? 0, most = sorted.at(-1) ?? 0;
  const log = least >= 0 && most > 100 * Math.max(sorted[sorted.length >> 1], 1);
  const [to, from] = log ? [Math.log1p, Math.expm1] : [Number, Number];
  const low = to(least), span = to(most) - low;
  return {
    places: values.map((value) => (span && value !== null ? (to(value) - low) / span : 0.5)),
    ticks: span ? [0, 0.25, 0.5, 0.75, 1] : [0.5],
    at: (place) => from(low + place * span),
  };
}

// The brush after a key: arrows move it, with Shift they move only its lower end, and Escape clears it.
function brushAfter({ key, shiftKey }, brush) {
  const step = { ArrowUp: KEY_STEP, ArrowDown: -KEY_STEP }[key];
  if (!step) return null;
  if (!brush) return step > 0 ? [0.75, 1] : [0, 0.25];
  const [low, high] = brush, move = clamp(step, -low, shiftKey ? high - low - KEY_STEP : 1 - high);
  return [low + move, shiftKey ? high : high + move];
}

function parallelCoordinates(figure) {
  const { axes, values, labels, worst, logs } = JSON.parse(figure.querySelector("script").textContent);
  const [scroll, plot, output, clear, list] =
    [".scroll", ".parallel", "output", "button", "ol"].map((query) => figure.querySelector(query));
  const scales = axes.map((_, axis) => scale(values.map((row) => row[axis])));
  const texts = (axis, places) => distinctLabels(places.map(scales[axis].at), formatter(axes[axis], logs));
  const brushes = new Map(), firstWorst = values.length - worst, all = [...values.keys()];
  const within = (place, [low, high]) => low - 1e-9 <= place && place <= high + 1e-9;
  const brushed = () => all.filter((row) => [...brushes].every(([axis, ends]) => within(scales[axis].places[row], ends)));

  function draw(u) {
    const chosen = brushed(), bad = chosen.filter((row) => row >= firstWorst);
    const xs = axes.map((_, axis) => u.valToPos(axis, "x", true));
    const stroke = (rows, name, globalAlpha) => {
      Object.assign(u.ctx, { strokeStyle: colour(name), globalAlpha, lineWidth: uPlot.pxRatio });
      for (const row of rows) {
        u.ctx.beginPath();
        scales.forEach(({ places }, axis) => u.ctx.lineTo(xs[axis], u.valToPos(places[row], "y", true)));
        u.ctx.stroke();
      }
    };
    u.ctx.save();
    if (brushes.size) stroke(all, "line", 0.25);
    stroke(chosen.filter((row) => row < firstWorst), "strand", Math.min(0.7, 3.5 / Math.sqrt(chosen.length)));
    stroke(bad, "worst", Math.min(0.8, 4.5 / Math.sqrt(bad.length)));
    u.ctx.restore();
    describe(chosen, bad);
  }

  function describe(chosen, bad) {
    const ranges = [...brushes].map(([axis, ends]) => `${axes[axis]} ${texts(axis, ends).join(" to ")}`);
    output.textContent = brushes.size
      ? `${chosen.length} of ${values.length} lines, with ${bad.length} of the ${worst} coloured: ${ranges.join(", ")}`
      : `${values.length} lines, ${worst} coloured`;
    clear.hidden = !brushes.size;
    const counts = new Map();
    for (const row of brushes.size ? chosen.toReversed() : []) counts.set(labels[row], (counts.get(labels[row]) ?? 0) + 1);
    patch(list,
      [...counts].sort((a, b) => b[1] - a[1]).slice(0, MOST_NAMES)
        .map(([name, count]) => make("li", `${name}: ${count} ${count > 1 ? "lines" : "line"}`)),
      counts.size > MOST_NAMES && make("li.dim", `and ${counts.size - MOST_NAMES} more`));
  }

  function setBrush(axis, ends) {
    const [low, high] = ends ?? [0, 0], mark = plot.querySelectorAll(".brush")[axis];
    if (ends) brushes.set(axis, ends);
    else brushes.delete(axis);
    Object.assign(mark.style, { bottom: `${100 * low}%`, height: `${100 * (high - low)}%` });
    mark.hidden = !ends;
    u.redraw();
  }

  function drag(axis, down) {
    const grip = down.currentTarget;
    const place = ({ clientY }) => clamp(u.posToVal(clientY - u.over.getBoundingClientRect().top, "y"), 0, 1);
    grip.setPointerCapture(down.pointerId);
    grip.onpointermove = grip.onpointerup = (event) =>
      setBrush(axis, Math.abs(event.clientY - down.clientY) < 3 ? null : [down, event].map(place).sort((a, b) => a - b));
    grip.onlostpointercapture = () => (grip.onpointermove = grip.onpointerup = null);
  }

  function axisElement(name, axis) {
    const onkeydown = (event) => {
      if (!["ArrowUp", "ArrowDown", "Escape"].includes(event.key)) return;
      event.preventDefault();
      setBrush(axis, brushAfter(event, brushes.get(axis)));
    };
    const onpointerdown = (event) => drag(axis, event), { ticks } = scales[axis];
    const grip = make("div.grip", { tabIndex: 0, role: "group", ariaLabel: `Brush of ${name}`, onkeydown, onpointerdown });
    grip.dataset.axis = name;
    const made = make("div.axis", make("b", { title: name }, name), make("div.brush", { hidden: true }), grip,
      texts(axis, ticks).map((text, i) => make("span.tick", { style: `bottom: ${100 * ticks[i]}%` }, text)));
    made.style.left = `${(100 * axis) / Math.max(axes.length - 1, 1)}%`;
    return made;
  }

  const size = () => ({ width: Math.max(scroll.clientWidth, 2 * SIDE + AXIS_ROOM * (axes.length - 1)), height: HEIGHT });
  const last = Math.max(axes.length - 1, 1);
  const u = new uPlot({
    ...size(),
    padding: [TOP, SIDE, BOTTOM, SIDE],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range: [0, last] }, y: { range: [0, 1] } },
    axes: [{ show: false }, { show: false }],
    series: [{}, {}],
    hooks: { draw: [draw] },
  }, [[0, last], [null, null]], plot);
  u.over.append(...axes.map(axisElement));
  clear.onclick = () => [...brushes.keys()].forEach((axis) => setBrush(axis, null));
  addEventListener("themechange", () => u.redraw());
  new ResizeObserver(() => requestAnimationFrame(() => u.setSize(size()))).observe(scroll);
}

document.querySelectorAll("figure").forEach(parallelCoordinates);
for (const name of document.querySelectorAll("code.whole")) name.replaceWith(copyable(name.textContent));
