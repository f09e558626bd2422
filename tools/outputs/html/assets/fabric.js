// The switches above the job's hosts, with the way of the guilty flows lit.
function fabricChart({ nodes, cables }, width) {
  const levels = 1 + Math.max(...nodes.map((node) => node.level)), rise = 96, places = new Map();
  const byName = (a, b) => nodes[a].name.localeCompare(nodes[b].name, "en", { numeric: true });
  // From the top down, each under the middle of what it hangs from.
  for (let level = levels - 1; level >= 0; level--) {
    const above = (index) => {
      const xs = cables.filter((cable) => cable.lower === index && places.has(cable.upper)).map((cable) => places.get(cable.upper).x);
      return Math.round(xs.reduce((sum, x) => sum + x / xs.length, 0));
    };
    const row = [...nodes.keys()].filter((index) => nodes[index].level === level).sort((a, b) => above(a) - above(b) || byName(a, b));
    const room = width / row.length;
    row.forEach((index, i) => places.set(index, { x: (i + 0.5) * room, y: 20 + rise * (levels - 1 - level), size: Math.min(room - 6, 132) }));
  }
  const order = ["dark", "on-the-way", "guilty"];
  const lines = [...cables].sort((a, b) => order.indexOf(a.light) - order.indexOf(b.light)).map((cable) => {
    const a = places.get(cable.lower), b = places.get(cable.upper);
    return svg("g", { class: `cable ${cable.light}` }, svg("line", { x1: a.x, y1: a.y - 13, x2: b.x, y2: b.y + 13 }),
      cable.label !== "" && svg("text", { x: (2 * a.x + b.x) / 3 + 10, y: (2 * a.y + b.y) / 3 }, shorten(cable.label, 24)));
  });
  const boxes = nodes.map((node, index) => {
    const { x, y, size } = places.get(index);
    return tip(svg("g", { class: node.guilty ? "device guilty" : "device" },
      svg("rect", { x: x - size / 2, y: y - 13, width: size, height: 26, rx: node.level === 0 ? 13 : 4 }),
      svg("text", { x, y: y + 4, "text-anchor": "middle" }, shorten(node.name, Math.max(Math.floor(size / 7), 2)))), () => [node.name]);
  });
  return svg("svg", { width, height: 40 + rise * (levels - 1), role: "img", "aria-label": "The fabric" }, lines, boxes);
}

function fabricMap(fabric, ports) {
  if (fabric.nodes.length === 0 && ports.length === 0) return null;
  const words = (cause) => cause.replaceAll("_", " ").replace("ecmp", "ECMP");
  return section("fabric", "Fabric",
    note(ports.length > 0 ? "The thick cable has the port at fault. Dashed ones are on the way of the links that it slows." : "No port is named.",
      fabric.leftOut > 0 && ` ${number(fabric.leftOut)} more hosts and switches are left out.`),
    fabric.nodes.length > 0 && chart((width) => fabricChart(fabric, width)),
    ports.length > 0 && table([["Switch"], ["Port"], ["Queue"], ["Leads to"], ["Cause"], ["Confidence"]],
      ports.map((port) => port.map((cell, i) => (i === 4 ? words(cell) : cell))), { page: 5 }));
}
