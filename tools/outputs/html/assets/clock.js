// The page of `nccl-skew clock`: the verdict, and for one clock at a time its offset and its stability.
const VERDICT_TONES = { exceeded: "other", untrusted: "other", too_coarse: "arrival_jitter", within: "good", not_judged: "unresolved" };
const verdictKey = (verdict) => key(VERDICT_TONES[verdict], sentence(data.verdicts[verdict].toLowerCase()));
const ppb = (value) => (Math.abs(value) >= 1000 ? `${minus((value / 1000).toFixed(2))} ppm` : `${minus(String(Number(value.toPrecision(3))))} ppb`);

function offsetChart(clock, width) {
  const counted = clock.plot.filter(([, , , counts]) => counts), points = counted.length > 0 ? counted : clock.plot;
  const values = points.flatMap(([, lowest, highest]) => [lowest, highest]);
  // A limit is drawn where that does not flatten the curve.
  const limits = clock.judged ? [-data.limit - clock.originNs, data.limit - clock.originNs] : [];
  const own = extent(values), near = (limit) => limit > own.min - 4 * (own.max - own.min) && limit < own.max + 4 * (own.max - own.min);
  const f = frame({
    width, height: 250, title: "Offset through time",
    x: { ...extent(clock.plot.map(([time]) => time), { room: 0, least: 1e6 }), time: true, label: clock.started ? `Time from ${clock.started}` : "Time from the first sample" },
    y: { ...extent([...values, ...limits.filter(near)]), time: true, label: clock.origin ? `Offset less ${clock.origin}` : "Offset" },
  });
  const shade = (from, to, tone) => f.add("rect", { ...f.area, x: f.sx(from), width: Math.max(f.sx(to) - f.sx(from), 2), fill: `var(--${tone})`, "fill-opacity": 0.25 });
  if (points[0] !== clock.plot[0]) {
    shade(clock.plot[0][0], points[0][0], "unresolved");
    if (f.sx(points[0][0]) - f.area.x > 56) f.add("text", { x: f.area.x + 5, y: f.area.y + 14 }, "start-up");
  }
  for (const event of clock.events) shade(event.time, event.time + event.duration, "arrival_jitter");
  // No line is drawn across a gap in the samples.
  const steps = points.slice(1).map(([time], i) => time - points[i][0]).sort((a, b) => a - b), runs = [];
  points.forEach((point, i) => {
    if (i === 0 || point[0] - points[i - 1][0] > 8 * steps[steps.length >> 1]) runs.push([]);
    runs.at(-1).push(point);
  });
  for (const run of runs)
    f.band(run, "network_jitter", { stroke: "var(--network_jitter)", "stroke-linejoin": "round", "stroke-linecap": "round", "fill-opacity": 0.5 });
  for (const limit of limits.filter(near)) {
    f.add("line", { x1: f.area.x, x2: f.area.x + f.area.width, y1: f.sy(limit), y2: f.sy(limit), stroke: "var(--other)", "stroke-dasharray": "6 4" });
    if (limit === limits[1] || !near(limits[1]))
      f.add("text", { x: f.area.x + f.area.width - 4, y: f.sy(limit) - 4, "text-anchor": "end" }, `limit ±${duration(data.limit)}`);
  }
  tipNearest(f, points, ([time]) => time, ([time, lowest, highest]) =>
    [`at ${duration(time)}`, lowest === highest ? signed(lowest) : `${signed(lowest)} to ${signed(highest)}`]);
  return f.root;
}

const MASK_DASHES = ["8 4", "1 4", "4 3", "10 3 2 3"];
const MASK_TONES = ["soft", "arrival_jitter", "clock_error", "good"];
const maskStyle = (i) => ({ stroke: `var(--${MASK_TONES[i % 4]})`, "stroke-width": 1.4, "stroke-dasharray": MASK_DASHES[i % 4], "stroke-linecap": "round" });

function stabilityChart(clock, measure, label) {
  const points = clock.stability.filter((point) => point[measure] > 0).map((point) => [point.tau, point[measure]]);
  if (points.length === 0) return null;
  const masks = measure === "adev" || !clock.judged ? [] : data.masks, x = extent(points.map(([tau]) => tau), { log: true });
  const limits = masks.flatMap((mask) => mask[measure].filter(([tau]) => tau >= x.min && tau <= x.max));
  const y = { ...extent([...points, ...limits].map(([, value]) => value), { log: true }), time: measure !== "adev", label: measure === "adev" ? "ADEV (s/s)" : measure.toUpperCase() };
  return el("div", { id: measure }, el("h3", {}, label), chart((width) => {
    const f = frame({ width, height: 240, left: 68, right: 22, title: label, x: { ...x, label: "Observation interval τ (s)" }, y });
    masks.forEach((mask, i) => f.line(mask[measure], "soft", maskStyle(i)));
    f.line(points, "network_jitter", { "stroke-width": 2 });
    for (const [tau, value] of points) f.add("circle", { cx: f.sx(tau), cy: f.sy(value), r: 2.5, fill: "var(--network_jitter)" });
    tipNearest(f, points, ([tau]) => tau, ([tau, value]) =>
      [`τ = ${Number(tau.toPrecision(3))} s`, measure === "adev" ? value.toExponential(2) : value < 10 ? `${value.toPrecision(2)} ns` : duration(value)]);
    return f.root;
  }));
}

const detail = el("section", { id: "clock", class: "card", tabindex: -1 });
function showClock({ title, verdict, detail: clock }) {
  const judgement = (name, one) => one.reason && el("p", {}, key(VERDICT_TONES[one.verdict], `${name}: `), sentence(one.reason));
  const plots = [["mtie", "MTIE: the widest swing within τ"], ["tdev", "TDEV: time deviation"], ["adev", "Allan deviation"]]
    .map(([measure, label]) => stabilityChart(clock, measure, label)).filter(Boolean);
  const legend = data.masks.map((mask, i) => el("span", { class: "soft small" },
    svg("svg", { width: 34, height: 8 }, svg("line", { x1: 1, x2: 28, y1: 4, y2: 4, ...maskStyle(i) })), mask.name));
  replace(detail,
    el("div", { class: "row spread", style: "margin: 0" }, el("h2", {}, `${title}, against ${clock.reference}`), verdictKey(verdict)),
    judgement("Offset", clock.offset), judgement("Drift", clock.drift), facts(clock.facts), bullets(clock.notes),
    clock.plot.length > 0 && el("div", { style: "margin-top: 16px" }, el("h3", {}, "Offset through time"), chart((width) => offsetChart(clock, width))),
    clock.events.length > 0 && table([["When"], ["Event, shaded above"]], clock.events.map((event) => [event.when, sentence(event.what)]), { page: 6 }),
    clock.moreEvents > 0 && note(`${count(clock.moreEvents, "more event")} are in the JSON.`),
    plots.length > 0 ? el("div", { class: "split" }, plots) : note("There are too few evenly spaced samples for MTIE and TDEV."),
    plots.length > 0 && clock.judged && [el("div", { class: "row" }, legend), el("p", { class: "soft small" }, data.caveat)]);
  drawCharts(detail);
}

const opener = (clock) => (clock.detail
  ? el("button", { class: "plain", click: () => { showClock(clock); reveal(detail); } }, clock.title) : clock.title);
const plotted = data.clocks.filter((clock) => clock.detail).length;
const overview = data.clocks.length > 1 && section("clocks", "Every clock",
  note("The most worrying come first. ", plotted < data.clockCount ? `The first ${plotted} of ${number(data.clockCount)} have plots.` : "Choose one to see its plots."),
  table([["Clock"], ["Verdict"], ["Worst offset", signed], ["Drift", ppb], ["Events", number]],
    data.clocks.map((clock) => [opener(clock), verdictKey(clock.verdict), clock.worst ?? null, clock.ppb ?? null, clock.events]),
    { page: 6, search: "Find a clock" }));

function deviceTable() {
  const columns = [["Host"], ["Device"], ["NIC"], ["Read by"], ["Daemon"], ["State"], ["Timescale"], ["Grandmaster"],
    ["Bracket", duration], ["Claimed offset", signed], ["Claimed bound", duration], ["Note"]];
  const known = (_, column) => data.devices.some((row) => row[column] !== null && row[column] !== "");
  return section("devices", "Devices",
    data.devices.length < data.deviceCount && note(`The first ${number(data.devices.length)} of ${number(data.deviceCount)}.`),
    table(columns.filter(known), data.devices.map((row) => row.filter(known)), { search: "Find a host" }));
}

showPage("nccl-skew clock",
  [["verdict", "Verdict"], overview && ["clocks", "Clocks"], plotted > 0 && ["clock", "Plots"], data.devices.length > 0 && ["devices", "Devices"]].filter(Boolean),
  el("div", { id: "verdict", class: "lead" },
    el("div", { class: "soft" }, sentence(data.subject)),
    el("h1", {}, data.headline), bullets(data.warnings), data.skipped !== "" && note(`Skipped: ${data.skipped}.`)),
  overview, plotted > 0 && detail, data.devices.length > 0 && deviceTable());
if (plotted > 0) showClock(data.clocks[0]);
