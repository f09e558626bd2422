// Rank against time, by corrected clocks or by raw ones.

// The inverse of encode() in heat_map.cc. An empty cell is NaN.
function decodeCells(text) {
  const digits = new Uint8Array(128), cells = new Float32Array(text.length / 2);
  [..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"].forEach((c, i) => { digits[c.charCodeAt(0)] = i; });
  const values = Float32Array.from({ length: 4096 }, (_, code) =>
    (code < 2 ? NaN : (2 ** (((code >> 1) - 1) / 32) - 1) * (code & 1 ? -1 : 1)));
  for (let i = 0; i < cells.length; i++) cells[i] = values[digits[text.charCodeAt(2 * i)] * 64 + digits[text.charCodeAt(2 * i + 1)]];
  return cells;
}

// The size that a few cells reach, so that one spike does not wash out the rest.
function topOf(cells, columns) {
  const peaks = new Float32Array(columns);
  cells.forEach((value, i) => { if (Math.abs(value) > peaks[i % columns]) peaks[i % columns] = Math.abs(value); });
  const used = peaks.filter((peak) => peak > 0).sort();
  return Math.max(used[Math.floor(0.97 * (used.length - 1))] ?? 0, 1000);
}

const HEAT_TONES = ["early", "low", "zero", "mid", "late"];
function heatColours() {
  const style = getComputedStyle(document.documentElement);
  const stops = HEAT_TONES.map((name) => style.getPropertyValue(`--heat-${name}`).match(/\w\w/g).map((hex) => parseInt(hex, 16)));
  return Array.from({ length: 257 }, (_, i) => {
    const from = Math.min(i >> 6, 3), share = i / 64 - from;
    return [...stops[from].map((part, k) => part + (stops[from + 1][k] - part) * share), 255];
  });
}

function heatMap(heat, hostName) {
  const title = "Who was late, and when";
  if (heat.columns === 0) return section("heat", title, note("No collective could be compared across ranks."));
  const layers = [decodeCells(heat.corrected), decodeCells(heat.raw)], { rows, columns } = heat;
  // Both layers share a scale. A clock that is far off saturates it, and leaves real lateness visible.
  const [real, raw] = layers.map((cells) => topOf(cells, columns));
  const top = Math.max(real, Math.min(raw, (data.findings.some((f) => f.wait > 0) ? 2 : 10) * real));
  const timeOf = (column) => heat.begin + column * heat.width;
  const whole = { row: 0, rows: rows.length, column: 0, columns };
  let layer = 0, view = whole, marked = null;

  // Where rows share pixels, the farthest value stands for them, so that one rank in thousands still shows.
  function farthest(first, last, column) {
    let row = first;
    const at = (r) => layers[layer][r * columns + column];
    for (let r = first + 1; r < last; r++) if (Number.isNaN(at(row)) || Math.abs(at(r)) > Math.abs(at(row))) row = r;
    return [row, at(row)];
  }
  const bandRows = (band, bands) => [band, band + 1].map((edge) => view.row + Math.floor((edge * view.rows) / bands));

  function paint(area, bands) {
    const canvas = el("canvas", {
      width: view.columns, height: bands,
      style: `left:${area.x}px; top:${area.y}px; width:${area.width}px; height:${area.height}px; image-rendering:pixelated`,
    });
    const image = new ImageData(view.columns, bands), colours = heatColours();
    for (let band = 0; band < bands; band++) {
      for (let x = 0; x < view.columns; x++) {
        const [, value] = farthest(...bandRows(band, bands), view.column + x);
        if (Number.isNaN(value)) continue;
        image.data.set(colours[Math.round(128 + 128 * Math.sign(value) * Math.sqrt(Math.min(Math.abs(value) / top, 1)))], 4 * (band * view.columns + x));
      }
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }

  function rankTicks(height) {
    const every = height / view.rows >= 13 ? 1 : 2 ** Math.ceil(Math.log2((22 * view.rows) / height)), ticks = [];
    for (let row = Math.ceil(view.row / every) * every; row < view.row + view.rows; row += every)
      ticks.push([row + 0.5, String(rows[row]), isMarked(row) ? "strong" : null]);
    return ticks;
  }
  const names = (finding, row) => finding.ranks.some(([first, last]) => first < rows[row] + heat.ranksPerRow && last >= rows[row]);
  const narrow = (finding) => 2 * finding.ranks.reduce((sum, [first, last]) => sum + last - first + 1, 0) <= data.job.ranks;
  const isMarked = (row) => marked !== null && names(marked, row);

  // Draws `each(first, end)` for the runs of rows in view that share a key other than false.
  function runsOf(keyOf, each) {
    for (let first = view.row, end = first; first < view.row + view.rows; first = end) {
      while (end < view.row + view.rows && keyOf(end) === keyOf(first)) end++;
      if (keyOf(first) !== false) each(first, end);
    }
  }

  function annotate(f) {
    const { area, sy, sx } = f;
    runsOf((row) => heat.hosts[row], (first, end) => {
      if (sy(end) - sy(first) < 13) return;
      if (first > view.row) f.add("line", { x1: area.x, x2: area.x + area.width, y1: sy(first), y2: sy(first), stroke: "var(--card)", "stroke-width": 2 });
      f.root.append(svg("text", { x: area.x + area.width + 8, y: (sy(first) + sy(end)) / 2 + 4 }, shorten(hostName(heat.hosts[first]), 12)));
    });
    for (const finding of data.findings.slice(0, 12).filter(narrow).reverse()) {
      runsOf((row) => names(finding, row), (first, end) => {
        const height = Math.max(sy(end) - sy(first) - 2, 5);
        f.root.append(tip(svg("rect", {
          x: area.x - 7, width: 5, rx: 2, y: (sy(first) + sy(end) - height) / 2, height, fill: `var(--${causeTone(finding.cause)})`,
        }), () => [finding.summary]));
      });
    }
    if (!marked) return;
    const x = Math.max(sx(marked.begin), area.x + 1), width = Math.max(Math.min(sx(marked.end), area.x + area.width - 1) - x, 3);
    runsOf(isMarked, (first, end) =>
      f.add("rect", { class: "ink mark", x, width, y: sy(first), height: Math.max(sy(end) - sy(first), 1), "stroke-width": 1.5 }));
  }

  function interact(f, bands) {
    const { area } = f, within = (share, size) => Math.min(Math.max(Math.floor(share * size), 0), size - 1);
    const cellAt = ([x, y]) => [view.column + within((x - area.x) / area.width, view.columns), within((y - area.y) / area.height, bands)];
    const selection = f.add("rect", { class: "ink", "stroke-dasharray": "4 3" });
    const surface = f.add("rect", { class: "hit", ...area, style: "cursor: crosshair" });
    let from = null;
    tip(surface, (event) => {
      const [column, band] = cellAt(f.pointer(event)), [row, value] = farthest(...bandRows(band, bands), column);
      if (from || Number.isNaN(value)) return null;
      return [heat.ranksPerRow > 1 ? `${heat.ranksPerRow} ranks from rank ${rows[row]}` : `Rank ${rows[row]} on ${hostName(heat.hosts[row])}`,
        `at ${duration(timeOf(column))}: ${duration(Math.round(Math.abs(value)))} ${value < 0 ? "early" : "late"} on average`];
    });
    fill(surface, {
      pointerdown(event) { from = f.pointer(event); surface.setPointerCapture(event.pointerId); event.preventDefault(); },
      pointermove(event) {
        if (!from) return;
        const [x, y] = f.pointer(event);
        fill(selection, { x: Math.min(x, from[0]), y: Math.min(y, from[1]), width: Math.abs(x - from[0]), height: Math.abs(y - from[1]) }, []);
      },
      pointercancel() { from = null; },
      pointerup(event) {
        const start = from, end = f.pointer(event);
        from = null;
        if (!start || Math.hypot(end[0] - start[0], end[1] - start[1]) < 8) return;
        const [[x0, y0], [x1, y1]] = [cellAt(start), cellAt(end)];
        const row = bandRows(Math.min(y0, y1), bands)[0];
        view = { row, rows: bandRows(Math.max(y0, y1), bands)[1] - row, column: Math.min(x0, x1), columns: Math.abs(x1 - x0) + 1 };
        plot.redraw();
      },
    }, []);
  }

  const reset = el("button", { click: () => { view = whole; marked = null; plot.redraw(); } }, "Show all");
  const plot = chart((width) => {
    const inner = Math.min(Math.max(24 * view.rows, 96), view.rows > 64 ? 512 : 448), bands = Math.min(view.rows, 256);
    const f = frame({
      width, height: inner + 48, title, left: 64, right: 88, grid: false,
      x: { min: timeOf(view.column), max: timeOf(view.column + view.columns), time: true, label: JOB_TIME },
      y: { min: view.row, max: view.row + view.rows, down: true, ticks: rankTicks(inner), gap: 12, label: "Rank" },
    });
    annotate(f);
    interact(f, bands);
    reset.hidden = view === whole && !marked;
    return [paint(f.area, bands), f.root];
  });
  addEventListener("theme", plot.redraw);

  const caption = el("p", { class: "soft small", "aria-live": "polite" });
  const clocks = choices("switch", ["Corrected clocks", "Raw clocks"], (index) => {
    layer = index;
    caption.textContent = index === 0
      ? "Clocks are corrected: what is left is lateness that really happened."
      : "Each host's clock is taken as it stands. A band that is gone with corrected clocks is false skew: it stalled nothing.";
    plot.redraw();
  });
  clocks.choose(0);
  // Colour goes with the square root, so half way is a quarter of the top.
  const legend = el("div", { class: "legend soft small" },
    el("div", { class: "ramp", style: `background: linear-gradient(90deg, ${HEAT_TONES.map((name) => `var(--heat-${name})`)})` }),
    [`${duration(top)} early`, duration(top / 4), "0", duration(top / 4), `${duration(top)} late`].map((text) => el("span", {}, text)));
  const element = section("heat", title,
    note(`How far from its group's median each rank arrived, on average in each ${duration(heat.width)}. Ticks beside the ranks are findings. Start-up is left out. Drag to zoom.`),
    el("div", { class: "row spread", style: "margin-bottom: 8px" }, el("span", { class: "row", style: "margin: 0" }, clocks, reset),
      legend),
    plot, caption);

  element.show = (finding, rawClocks) => {
    marked = finding;
    const own = rows.map((_, row) => row).filter(isMarked);
    const row = Math.max((own[0] ?? 0) - 16, 0), end = Math.min((own.at(-1) ?? rows.length) + 17, rows.length);
    view = rows.length > 64 ? { ...whole, row, rows: end - row } : whole;
    clocks.choose(rawClocks ? 1 : 0);
  };
  return element;
}
