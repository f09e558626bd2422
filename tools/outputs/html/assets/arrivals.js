// The worst collectives, rank by rank.
const CAUSES = {
  arrival_jitter: "Late arrival", network_jitter: "Slow network", clock_error: "Clock error", unresolved: "Unresolved",
};
// A cause that this page does not know is shown by its own name.
const causeName = (cause) => CAUSES[cause] ?? sentence(cause.replaceAll("_", " "));
const causeTone = (cause) => (Object.hasOwn(CAUSES, cause) ? cause : "other");

function byteSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

function describeVisit(visit) {
  const bounded = visit.earlier !== null && visit.later !== null, wait = visit.release - visit.arrival;
  return [`Rank ${visit.rank} on ${visit.host}`,
    `arrived at ${signed(visit.arrival)} (${bounded ? `${signed(Math.round(visit.arrival - visit.earlier))} to ${signed(Math.round(visit.arrival + visit.later))}` : "no bound"})`,
    wait > 0 && `waited ${duration(wait)}${visit.waitedOn === null ? "" : ` for rank ${visit.waitedOn}`}`,
    visit.culprit !== null && visit.culprit !== visit.waitedOn && `which leads back to rank ${visit.culprit}`,
    visit.trueStop ? `transfer ${duration(visit.leave - visit.release)}` : "NCCL did not stamp the true end"];
}

function arrivalChart(stall, width) {
  const { visits } = stall, step = visits.length > 16 ? 16 : 26, half = step * 0.3;
  const end = Math.max(...visits.map((visit) => Math.max(visit.leave, visit.release)), 1);
  const last = visits.reduce((a, b) => (b.arrival > a.arrival ? b : a));
  const early = Math.min(...visits.map((visit) => visit.arrival - (visit.earlier ?? 0)), 0);
  const f = frame({
    width, height: step * visits.length + 48, title: `Arrivals in ${stall.name}`, left: 150,
    x: { min: Math.max(early, -0.25 * end) - 0.015 * end, max: 1.02 * end, time: true, label: "Time after the first arrival" },
    y: {
      min: 0, max: visits.length, down: true, label: "Rank and host",
      ticks: visits.map((v, i) => [i + 0.5, `${v.rank} · ${shorten(v.host, 11)}`, v.rank === stall.culprit ? "strong" : null]),
    },
  });
  visits.forEach((visit, i) => {
    const y = f.sy(i + 0.5), x = f.sx(visit.arrival);
    const bar = (from, to, tone) => to > from &&
      f.add("rect", { x: f.sx(from), width: Math.max(f.sx(to) - f.sx(from), 1), y: y - half, height: 2 * half, fill: `var(--${tone})` });
    // What the network cost beyond the wait is the slow end of the transfer.
    const wait = visit.release - visit.arrival, relayed = Math.min(visit.network_jitter, wait - visit.arrival_jitter);
    bar(visit.arrival, visit.release, "unresolved");
    bar(visit.release - visit.arrival_jitter - relayed, visit.release, "network_jitter");
    bar(visit.release - visit.arrival_jitter, visit.release, "arrival_jitter");
    bar(visit.release, visit.leave, "transfer");
    bar(Math.max(visit.leave - (visit.network_jitter - relayed), visit.release), visit.leave, "network_jitter");
    const from = f.sx(visit.arrival - (visit.earlier ?? 10 * end)), to = f.sx(visit.arrival + (visit.later ?? 10 * end));
    f.add("path", {
      class: "ink error-bar", d: `M${from} ${y - 4}v8m0 -4H${to}m0 -4v8`,
      "stroke-dasharray": visit.earlier === null || visit.later === null ? "1 5" : null,
    });
    f.add("circle", { cx: x, cy: y, r: 3, fill: "var(--ink)" });
    const relays = stall.culprit !== null && !visits.some((other) => other.rank === stall.culprit);
    const label = `${duration(visit.arrival)} late${relays ? `, held up by rank ${stall.culprit}` : ""}`;
    if (visit === (visits.find((other) => other.rank === stall.culprit) ?? last) && stall.cause === "arrival_jitter" && from - f.area.x > 7 * label.length)
      f.add("text", { class: "strong", x: from - 8, y: y + 4, "text-anchor": "end" }, label);
    tip(f.add("rect", { class: "hit", x: f.area.x, width: f.area.width, y: y - step / 2, height: step }), () => describeVisit(visit));
  });
  return f.root;
}

function worstCollectives(stalls) {
  const title = "The worst collectives";
  if (stalls.length === 0) return section("worst", title, note("No rank waited in a collective that could be measured."));
  let stall = stalls[0];
  const heading = el("div"), plot = chart((width) => arrivalChart(stall, width));
  const blame = (one) => (one.cause === "network_jitter" ? "the network" : one.culprit === null ? "unresolved" : `rank ${one.culprit}`);
  const list = choices("choices", stalls.map((one) => [
    key(one.culprit === null && one.cause !== "network_jitter" ? "unresolved" : one.cause, `${one.name} at ${duration(one.time)}`),
    el("div", { class: "soft small" }, `${duration(one.wait)} of wait · ${blame(one)}`),
  ]), (index) => {
    stall = stalls[index];
    const part = stall.visits.length < stall.members ? `, of which ${stall.visits.length} are drawn: the last to arrive and a sample` : "";
    replace(heading, el("h3", {}, `${stall.name} in communicator ${stall.communicator}`),
      el("div", { class: "soft small" }, [byteSize(stall.bytes), stall.algorithm, count(stall.members, "rank") + part].filter(Boolean).join(" · ")));
    plot.redraw();
  });
  list.choose(0);
  const element = section("worst", title,
    note("A dot is a rank's arrival, and its whisker is how far the clocks' error could move it. Its wait runs until the last rank that it needs has come."),
    el("div", { class: "picker" }, list, el("div", {}, heading, plot, el("div", { class: "row" },
      key("arrival_jitter", "Wait for a late rank"), key("network_jitter", "Lost to the network"),
      key("unresolved", "Unresolved, or counted elsewhere"), key("transfer", "Transfer")))));
  element.show = list.choose;
  return element;
}
