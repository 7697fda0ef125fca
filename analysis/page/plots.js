// The kinds of plot in charts.py. Each gives its height, its options and data for uPlot, what it draws itself, and
// what to say of a place.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const signed = (percent) => `${percent >= 0 ? "+" : ""}${percent}%`;

function duration(ns, digits = 3) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => Math.abs(ns) >= size) ?? [1, "ns"];
  return ns ? `${+(ns / size).toPrecision(digits)} ${unit}` : "0";
}

const UNITS = {
  ns: duration,
  percent: (value, digits = 3) => `${+value.toPrecision(digits)}%`,
  number: (value, digits = 3) => value.toLocaleString("en", { maximumSignificantDigits: digits }),
};

// The labels of ticks, with as many digits as it takes to tell them apart.
function distinctLabels(values, format) {
  let labels;
  for (let digits = 3; digits <= 15; digits++) {
    labels = values.map((value) => format(value, digits));
    const exact = labels.every((label, i) => label === format(values[i], digits + 1)) || digits > 3;
    if (exact && new Set(labels).size === new Set(values).size) break;
  }
  return labels;
}

// The index of the cell between `edges` that holds x, or the nearest.
function cellAt(edges, x) {
  let low = 0, high = edges.length - 2;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (x > edges[middle + 1]) low = middle + 1;
    else high = middle;
  }
  return low;
}

const centres = (edges) => edges.slice(1).map((edge, i) => (edges[i] + edge) / 2);
const keys = (entries) => entries.map(([name, tone]) => make("span.key", make(`i.${tone}`), name));

const lines = {
  height: () => 160,
  legend: ({ series }) => series.length > 1 &&
    keys(series.filter(({ values }) => values.some((value) => value !== null)).map(({ name, tone }) => [name, tone])),
  // A value is drawn across its cell, which ends at its edge.
  data: ({ series }, { edges }) => [edges, ...series.map(({ values }) => [values[0], ...values])],
  series: ({ series }) => series.map(({ tone, style }) => ({
    stroke: () => colour(tone),
    fill: style === "filled" ? () => `${colour(tone)}66` : undefined,
    width: style === "line" ? 1.75 : 1,
    dash: style === "dashed" ? [5, 5] : [],
    paths: uPlot.paths.stepped({ align: -1 }),
    points: { show: false },
  })),
  range({ series, bottom, top }, { edges }, [from, to]) {
    const shown = series.map(({ values }) => values.slice(cellAt(edges, from), cellAt(edges, to) + 1));
    const lasting = Math.max(0, ...shown.flatMap((values) => values.slice(1).map((v, i) => Math.min(v, values[i]))));
    // A single long step, such as a checkpoint, must not flatten the rest.
    const most = Math.max(Math.min(Math.max(...shown.flat()), 4 * lasting || Infinity), top);
    return [bottom, most > bottom ? most + 0.2 * (most - bottom) : bottom + 1];
  },
  stops: (plot, { edges }) => centres(edges),
  describe: ({ series, unit }, { edges }, x) => series
    .map(({ name, values }) => [name, values[cellAt(edges, x)]])
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}: ${UNITS[unit](value)}`),
};

function heatColours() {
  const stops = ["cool", "warm", "hot"].map((name) => colour(name).match(/\w\w/g).map((hex) => parseInt(hex, 16)));
  return Array.from({ length: 65 }, (_, shade) => {
    // A few percent is every job's noise, and should not look like trouble.
    const place = 2 * (shade / 64) ** 1.3, low = Math.min(Math.floor(place), 1);
    return `rgb(${stops[low].map((part, i) => part + (stops[low + 1][i] - part) * (place - low))})`;
  });
}

// The top and the height of a row, in the canvas's pixels.
function rowBox({ bbox }, index, count) {
  const [top, bottom] = [index, index + 1].map((edge) => Math.round(bbox.top + (edge * bbox.height) / count));
  return [top, bottom - top - (bottom - top > 5)];
}

const heatMap = {
  height: ({ rows }) => rows.length * clamp(Math.floor(240 / rows.length), 3, 20),
  legend: ({ ends }) => make("span.key", ends[0], make("i.heat"), ends[1]),
  draw(u, { rows, cool, hot }, { edges }) {
    const shades = heatColours(), xs = edges.map((edge) => Math.round(u.valToPos(edge, "x", true)));
    rows.forEach(({ excess }, index) => {
      const [top, height] = rowBox(u, index, rows.length);
      // Cells that share a pixel show the hottest.
      let hottest = null;
      excess.forEach((percent, i) => {
        if (percent !== null) hottest = Math.max(hottest ?? percent, percent);
        if (hottest === null || (xs[i + 1] === xs[i] && i < excess.length - 1)) return;
        u.ctx.fillStyle = shades[Math.round(64 * clamp((hottest - cool) / (hot - cool), 0, 1))];
        u.ctx.fillRect(Math.min(xs[i], xs[i + 1] - 1), top, Math.max(xs[i + 1] - xs[i], 1), height);
        hottest = null;
      });
    });
  },
  stops: lines.stops,
  describe({ rows, names, against }, { edges }, x, row) {
    const i = cellAt(edges, x), { excess, which, amounts } = rows[row];
    const value = excess[i] === null ? "no data" : `${signed(excess[i])} on ${against}`;
    return [`${names[which[i] ?? which[0]]}: ${value}`, amounts[i]];
  },
};

// The time that a row has spent in each part, from its start up to x.
function spentUntil({ edges, spent }, x) {
  const i = cellAt(edges, x), share = clamp((x - edges[i]) / (edges[i + 1] - edges[i] || 1), 0, 1);
  return spent.map((sums) => sums[i] + share * (sums[i + 1] - sums[i]));
}

function sharesBetween(row, from, to) {
  const before = spentUntil(row, from);
  return spentUntil(row, to).map((ns, part) => (ns - before[part]) / (to - from));
}

const activity = {
  height: ({ rows }) => rows.length * (rows.length > 4 ? 26 : 44),
  legend: ({ parts }) => keys(parts),
  // Each column of pixels is a stack of the parts' shares of its time.
  draw(u, { rows, parts }) {
    const { left, width } = u.bbox, { min, max } = u.scales.x, pixel = (max - min) / width;
    const colours = parts.map(([, tone]) => colour(tone));
    rows.forEach((row, index) => {
      const [top, height] = rowBox(u, index, rows.length);
      for (let x = 0; x < width; x++) {
        let y = top + height;
        sharesBetween(row, min + x * pixel, min + (x + 1) * pixel).forEach((share, part) => {
          u.ctx.fillStyle = colours[part];
          u.ctx.fillRect(Math.round(left) + x, (y -= share * (height - 2)), 1, share * (height - 2));
        });
      }
    });
  },
  stops: ({ rows }, axis, [from, to], row) => [
    ...Array.from({ length: 50 }, (_, i) => from + ((i + 0.5) * (to - from)) / 50),
    ...rows[row].gaps.map(({ start, end }) => (start + end) / 2),
  ].sort((a, b) => a - b),
  describe({ rows, parts }, axis, x, index, pixel) {
    const row = rows[index], gap = row.gaps.find(({ start, end }) => start <= x && x <= end);
    const shares = sharesBetween(row, x - pixel / 2, x + pixel / 2)
      .map((share, part) => share >= 0.005 && `${parts[part][0]} ${Math.round(100 * share)}%`).filter(Boolean);
    return [row.name, gap?.text ?? (shares.join(", ") || "not recorded")];
  },
};

const PLOTS = { Lines: lines, HeatMap: heatMap, Activity: activity };
