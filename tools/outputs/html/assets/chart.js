// Axes and frames. An axis is {min, max, label}, with `time` for nanoseconds or `log` for decades.

// Draws at the element's width, again when that changes, and on its `redraw`.
function chart(draw) {
  const box = el("div", { class: "chart" });
  let width = 0;
  box.redraw = () => {
    width = box.clientWidth;
    if (width > 0) replace(box, draw(width));
  };
  new ResizeObserver(() => { if (box.clientWidth !== width) requestAnimationFrame(box.redraw); }).observe(box);
  return box;
}
// So that the layout is final before anything is scrolled to.
const drawCharts = (within = document) => within.querySelectorAll(".chart").forEach((box) => box.redraw());

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough * 0.999);
}

function linearTicks(axis, most) {
  const [size, unit] = axis.time ? unitFor(Math.max(Math.abs(axis.min), Math.abs(axis.max))) : [1, null];
  const step = Math.max(roundStep((axis.max - axis.min) / size / most), axis.whole ? 1 : 0);
  const digits = Math.min(Math.max(-Math.floor(Math.log10(step) + 1e-9), 0), 12), first = Math.ceil(axis.min / size / step);
  const ticks = [];
  for (let i = 0; i <= most && (first + i) * step * size <= axis.max; i++) {
    const value = (first + i) * step + 0;
    ticks.push([value * size, minus(value.toFixed(digits))]);
  }
  return [ticks, unit ? `${axis.label} (${unit})` : axis.label];
}

function logTicks(axis, most) {
  const first = Math.ceil(Math.log10(axis.min) - 1e-9), last = Math.floor(Math.log10(axis.max) + 1e-9), ticks = [];
  for (let power = first; power <= last; power += Math.ceil((last - first + 1) / most)) {
    const value = 10 ** power, [size, unit] = axis.time ? unitFor(value) : [1, ""];
    const plain = Math.abs(power) <= 4 ? String(Number(value.toPrecision(1))) : minus(`1e${power}`);
    ticks.push([value, axis.time ? `${Number((value / size).toPrecision(2))} ${unit}` : plain]);
  }
  return [ticks, axis.label];
}

// The range of `values`, with some room; whole decades for a logarithmic axis.
function extent(values, { log = false, room = 0.08, least = 1 } = {}) {
  const known = values.filter((value) => Number.isFinite(value) && (!log || value > 0));
  if (known.length === 0) return { min: log ? 1 : 0, max: 10, log };
  const min = known.reduce((a, b) => Math.min(a, b)), max = known.reduce((a, b) => Math.max(a, b));
  if (log) {
    const low = Math.floor(Math.log10(min));
    return { min: 10 ** low, max: 10 ** Math.max(Math.ceil(Math.log10(max)), low + 1), log };
  }
  const margin = Math.max((max - min) * room, min === max ? Math.max(least, Math.abs(max) * 1e-6) : 0);
  return { min: min - margin, max: max + margin };
}

function scale(axis, from, to) {
  const warp = axis.log ? (value) => Math.log(Math.max(value, 1e-300)) : (value) => value;
  const min = warp(axis.min), span = warp(axis.max) - min;
  return (value) => from + (to - from) * Math.min(Math.max((warp(value) - min) / span, -100), 100);
}

let clipCount = 0;
// An axis may bring its own `ticks`. What is added to `plot` is cut at the frame.
function frame({ width, height, x, y, title, left = 62, right = 14, grid = true }) {
  const top = 8, bottom = height - 40, end = width - right;
  const root = svg("svg", { width, height, role: "img", "aria-label": title });
  const sx = scale(x, left, end), sy = y.down ? scale(y, top, bottom) : scale(y, bottom, top);
  const ticksOf = (axis, most) => (axis.ticks ? [axis.ticks, axis.label] : (axis.log ? logTicks : linearTicks)(axis, most));
  const [xTicks, xLabel] = ticksOf(x, Math.max(Math.floor((end - left) / (x.log ? 44 : 64)), 2));
  const [yTicks, yLabel] = ticksOf(y, Math.max(Math.floor((bottom - top) / 26), 2));
  for (const [value, text] of xTicks) {
    root.append(svg("line", { class: grid ? "grid" : "axis", x1: sx(value), x2: sx(value), y1: grid ? top : bottom, y2: bottom + 4 }),
      svg("text", { x: sx(value), y: bottom + 17, "text-anchor": "middle" }, text));
  }
  for (const [value, text, style] of yTicks) {
    if (grid && !y.ticks) root.append(svg("line", { class: "grid", x1: left, x2: end, y1: sy(value), y2: sy(value) }));
    root.append(svg("text", { x: left - (y.gap ?? 7), y: sy(value) + 4, "text-anchor": "end", class: style }, text));
  }
  const id = `clip${clipCount++}`, area = { x: left, y: top, width: end - left, height: bottom - top };
  const plot = svg("g", { "clip-path": `url(#${id})` });
  root.append(svg("clipPath", { id }, svg("rect", area)), svg("path", { class: "axis", d: `M${left} ${top}V${bottom}H${end}` }),
    svg("text", { class: "x-label", x: (left + end) / 2, y: height - 5, "text-anchor": "middle" }, xLabel),
    svg("text", { class: "y-label", transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, yLabel),
    plot);
  const path = (points) => points.map(([a, b], i) => `${i ? "L" : "M"}${sx(a).toFixed(1)} ${sy(b).toFixed(1)}`).join("");
  const add = (tag, attributes, ...children) => plot.appendChild(svg(tag, attributes, children));
  return {
    root, sx, sy, area, add,
    line: (points, tone, attributes = {}) =>
      add("path", { d: path(points), fill: "none", stroke: `var(--${tone})`, "stroke-width": 1.8, "stroke-linejoin": "round", ...attributes }),
    // Points are [x, lower, upper].
    band: (points, tone, attributes = {}) => add("path", {
      d: `${path([...points.map(([a, b]) => [a, b]), ...points.map(([a, , c]) => [a, c]).reverse()])}Z`,
      fill: `var(--${tone})`, "fill-opacity": 0.2, ...attributes,
    }),
    // The pointer's place in the root's pixels.
    pointer(event) {
      const box = root.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    },
  };
}

// A tip for whichever of `items` is nearest the pointer, from left to right.
function tipNearest(view, items, place, describe) {
  if (items.length === 0) return;
  tip(view.add("rect", { class: "hit", ...view.area }), (event) => {
    const [x] = view.pointer(event), distance = (item) => Math.abs(view.sx(place(item)) - x);
    return describe(items.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
  });
}

const JOB_TIME = "Time from the job's start";
