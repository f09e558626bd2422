// Each host's clock offset with its bounds: all of them at the end of the run, and one through it.
const bounds = (lower, upper) => (lower === null || upper === null ? "no bound" : `${signed(Math.round(lower))} to ${signed(Math.round(upper))}`);
const offsetTone = (host) => (host.blamed ? "clock_error" : "soft");

// Bounds may be far wider than every offset. The axis then follows the usual ones, and the others run off it.
function offsetAxis(estimates, limits, label) {
  const sizes = limits.filter((limit) => limit !== null).map(Math.abs).sort((a, b) => a - b);
  const reach = 3 * Math.max(sizes[Math.floor(0.75 * (sizes.length - 1))] ?? 0, ...estimates.map(Math.abs));
  return { ...extent([...estimates, ...limits.filter((limit) => limit !== null && Math.abs(limit) <= reach)], { least: 1000 }), time: true, label };
}

function offsetsChart(hosts, width) {
  const y = offsetAxis(hosts.map((host) => host.offset), hosts.flatMap((host) => [host.lower, host.upper]), "Clock offset");
  const room = (width - 76) / hosts.length, every = Math.ceil(76 / room), few = room >= 8;
  const ticks = hosts.map((host, i) => [i + 0.5, shorten(host.name, 10)]).filter((_, i) => i % every === 0);
  const f = frame({ width, height: 260, right: 24, title: "Clock offset by host", x: { min: 0, max: hosts.length, ticks, label: "Host" }, y });
  const far = 10 * (y.max - y.min);
  hosts.forEach((host, i) => {
    const x = f.sx(i + 0.5), from = f.sy(host.lower ?? y.min - far), to = f.sy(host.upper ?? y.max + far), tone = `var(--${offsetTone(host)})`;
    f.add("path", {
      class: "error-bar", d: few ? `M${x - 4} ${from}h8m-4 0V${to}m-4 0h8` : `M${x} ${from}V${to}`, stroke: tone, fill: "none",
      "stroke-opacity": few || host.blamed ? 1 : 0.35, "stroke-dasharray": host.lower === null || host.upper === null ? "1 5" : null,
    });
    f.add("circle", { cx: x, cy: f.sy(host.offset), r: few || host.blamed ? 3.5 : 1.3, fill: tone });
    const side = i < hosts.length / 2 ? 1 : -1;
    if (host.blamed && hosts.filter((other) => other.blamed).length <= 4) {
      f.add("text", { class: "strong", x: x + 9 * side, y: f.sy(host.offset) + 4, "text-anchor": side > 0 ? "start" : "end" },
        `${shorten(host.name, 14)} ${signed(host.offset)}`);
    }
  });
  tipNearest(f, hosts, (host) => hosts.indexOf(host) + 0.5, (host) => [host.name, `${signed(host.offset)} (${bounds(host.lower, host.upper)})`]);
  return f.root;
}

function historyChart(host, width) {
  const points = host.history;
  const y = offsetAxis(points.map(([, offset]) => offset), points.flatMap(([, , lower, upper]) => [lower, upper]), "Clock offset");
  const x = { ...extent(points.map(([time]) => time), { room: 0, least: 1e6 }), time: true, label: JOB_TIME };
  const f = frame({ width, height: 260, title: `Clock offset of ${host.name}`, x, y }), far = 10 * (y.max - y.min);
  f.band(points.map(([time, , lower, upper]) => [time, lower ?? y.min - far, upper ?? y.max + far]), offsetTone(host));
  f.line(points, offsetTone(host));
  tipNearest(f, points, ([time]) => time, ([time, offset, lower, upper]) => [`at ${duration(time)}`, `${signed(offset)} (${bounds(lower, upper)})`]);
  return f.root;
}

function hostClocks(all, job) {
  const title = "Clocks", hosts = all.filter((host) => "offset" in host).sort((a, b) => a.index - b.index);
  if (hosts.length < 2) return section("clocks", title, note(sentence(job.clocks)));
  const followed = all.filter((host) => host.history?.length > 0);
  const choice = el("select", { "aria-label": "Host", change: () => history.redraw() },
    followed.map((host) => el("option", {}, `${shorten(host.name, 32)} (${host.clock})`)));
  const history = chart((width) => (followed.length > 0 ? historyChart(followed[choice.selectedIndex], width) : []));
  const headed = (...heading) => el("div", { class: "row", style: "margin: 0; min-height: 34px" }, heading);
  const element = section("clocks", title,
    note(`${sentence(job.clocks)} Offsets are against ${job.reference}, the median host. Whiskers and bands are the bounds that causality allows.`),
    el("div", { class: "split" },
      el("div", {}, headed(el("h3", {}, "Every host, at the end of the run")), chart((width) => offsetsChart(hosts, width))),
      el("div", {}, headed(el("h3", {}, "Through the run"), choice), history)),
    el("details", {}, el("summary", {}, "As a table"),
      table([["Host"], ["Offset", signed], ["At least", signed], ["At most", signed]],
        all.filter((host) => "offset" in host).map((host) => [host.name, host.offset, host.lower, host.upper]), { search: "Find a host" })));
  element.show = (index) => {
    choice.selectedIndex = Math.max(followed.findIndex((host) => host.index === index), 0);
    history.redraw();
  };
  return element;
}
