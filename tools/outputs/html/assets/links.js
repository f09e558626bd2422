// Network links, each with its jitter histogram. All share one axis, so that they can be compared.
function jitterChart(link, x, width) {
  const total = link.jitter.reduce((sum, [, , messages]) => sum + messages, 0);
  const most = Math.max(...link.jitter.map(([, , messages]) => (100 * messages) / total), 1);
  const f = frame({
    width, height: 150, left: 48, right: 20, x, y: { min: 0, max: 1.08 * most, label: "Messages (%)" },
    title: `Jitter from rank ${link.from} to rank ${link.to}`,
  });
  for (const [from, to, messages] of link.jitter) {
    const left = f.sx(Math.max(from, x.min)), y = Math.min(f.sy((100 * messages) / total), f.sy(0) - 1.5);
    tip(f.add("rect", { x: left, width: Math.max(f.sx(to) - left - 1, 1), y, height: f.sy(0) - y, fill: "var(--network_jitter)" }),
      () => [`${duration(from)} to ${duration(to)}`, count(messages, "message")]);
  }
  return f.root;
}

function networkLinks(links, total, switches) {
  const title = "Network links";
  if (links.length === 0)
    return section("links", title, note("No network message was recorded. Shared memory and NVLink give no such events, nor do other tools' traces."));
  const x = { ...extent([100, ...links.flatMap((link) => link.jitter.map(([, to]) => to))], { log: true }), time: true, label: "Jitter" };
  const end = (host, nic) => shorten(host, 20) + (nic ? ` ${shorten(nic, 16)}` : "");
  const tiles = links.map((link, i) => el("div", { class: "tile", hidden: i < 6 ? null : "" },
    el("h3", {}, `Rank ${link.from} → ${link.to}, channel ${link.channel}`),
    el("div", { class: "soft small" }, `${end(link.fromHost, link.fromNic)} → ${end(link.toHost, link.toNic)} · ${count(link.samples, "message")}`),
    el("div", { class: "small" }, `One way ${duration(link.oneWay)} · jitter p50 ${duration(link.p50)}, p99 ${duration(link.p99)}`),
    chart((width) => jitterChart(link, x, width))));
  const more = el("button", {
    class: "plain", hidden: links.length > 6 ? null : "",
    click: () => { tiles.forEach((tile) => { tile.hidden = false; }); more.hidden = true; },
  }, links.length < total ? `Show the worst ${links.length}` : `Show all ${links.length}`);
  const element = section("links", title,
    note(`Jitter is a message's time beyond its link's own baseline for the size. Of ${count(total, "link")}, those in a finding come first, then those with the most jitter.`),
    el("div", { class: "split" }, tiles), el("p", {}, more),
    switches.length > 0 && table([["Switch"], ["Links through it", number], ["Slow links", number]], switches, { page: 5 }));
  element.show = (named) => {
    tiles.forEach((tile, i) => tile.classList.toggle("named", named.includes(i)));
    for (const i of named) tiles[i].hidden = false;
    drawCharts(element);
  };
  return element;
}
