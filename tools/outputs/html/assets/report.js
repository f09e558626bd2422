// The report: the verdict, where the time went, and then the evidence.
const { job, findings } = data;
const totalWait = job.arrival_jitter + job.network_jitter + job.unresolved + job.hang;
const hostNames = new Map(data.hosts.map((host) => [host.index, host.name]));
const hostName = (index) => hostNames.get(index) ?? "";

const heat = heatMap(data.heat, hostName);
const worst = worstCollectives(data.stalls);
const links = networkLinks(data.links, job.links, data.switches);
const fabric = fabricMap(data.fabric, findings.flatMap((finding) => finding.ports));
const clocks = hostClocks(data.hosts, job);

const pace = stepTime(data.pace);

const stuck = el("section", { id: "stuck", class: "card", tabindex: -1, hidden: "" });
function showStuck(finding) {
  const rows = finding.stuck.map(([rank, host, state, ...rest]) => [rank, hostName(host), state.replaceAll("_", " "), ...rest]);
  // The ranks at the root wait for nobody.
  rows.sort((a, b) => (a.at(-1) !== null) - (b.at(-1) !== null));
  replace(stuck, el("h2", {}, "Where each rank is stuck"),
    table([["Rank"], ["Host"], ["State"], ["Operation"], ["Communicator"], ["Size", byteSize], ["Waits for", (rank) => `rank ${rank}`]],
      rows, { page: 8, search: "Find a rank or host" }));
  stuck.hidden = false;
}
if (findings[0]?.stuck.length > 0) showStuck(findings[0]);

// [label, section, what to set it to], the most telling first.
function evidenceFor(finding) {
  const clock = finding.cause === "clock_error";
  return [
    finding.stuck.length > 0 && ["Every rank's place", stuck, () => showStuck(finding)],
    finding.ports.length > 0 && ["The port", fabric, () => {}],
    finding.links.length > 0 && ["The link", links, () => links.show(finding.links)],
    finding.stall !== null && ["Its worst collective", worst, () => worst.show(finding.stall)],
    clock && clocks.show && ["The clock's offset", clocks, () => clocks.show(finding.host)],
    heat.show && finding.cause !== "hang" && [clock ? "The false skew" : "When it happened", heat, () => heat.show(finding, clock)],
  ].filter(Boolean);
}

function findingCard(finding, position) {
  const evidence = evidenceFor(finding);
  const follow = (target) => (event) => {
    event.stopPropagation();
    for (const [, , prepare] of evidence) prepare();
    reveal(target);
  };
  // A hang lies after the measured run, so it is no share of that.
  const share = finding.cause === "hang" ? "" : `, ${percent(finding.share)} of GPU time`;
  const cost = finding.wait > 0 ? `${duration(finding.wait)} of wait${share}`
    : finding.falseSkew > 0 && `${duration(finding.falseSkew)} of false skew, no time lost`;
  const chain = finding.chain.length > 2 && `Rank ${finding.chain[0]} waited on ${finding.chain.slice(1).join(", which waited on ")}.`;
  return el("article", {
    class: "card finding", style: `--tone: var(--${causeTone(finding.cause)})`, hidden: position < 4 ? null : "",
    // Selecting the text is no click.
    click: (event) => { if (getSelection().isCollapsed) follow(evidence[0]?.[1] ?? coverage)(event); },
  },
  el("div", { class: "row" }, key(causeTone(finding.cause), causeName(finding.cause)),
    el("span", { class: "pill" }, finding.proven ? "proven" : "likely"),
    el("span", { class: "soft small" }, [cost, `from ${duration(finding.begin)} to ${duration(finding.end)}`].filter(Boolean).join(" · "))),
  el("h3", {}, data.hosts.some((host) => finding.summary.startsWith(host.name)) ? finding.summary : sentence(finding.summary)),
  finding.cost !== "" && el("p", {}, el("strong", {}, finding.cost)),
  bullets([chain, ...finding.context].filter(Boolean)), note(finding.advice),
  el("p", { class: "row", style: "margin-top: 8px" },
    evidence.map(([label, target]) => el("button", { class: "plain", click: follow(target) }, `${label} →`))));
}

function headline() {
  if (findings.length === 0) return job.calm.replace(/\.$/, "");
  const [first] = findings, ranks = first.ranks.map(([a, b]) => (a === b ? a : `${a}–${b}`));
  const one = ranks.length === 1 && typeof ranks[0] === "number";
  const who = first.unseen || (ranks.length === 0 || ranks.length > 3 ? "several ranks" : `${one ? "rank" : "ranks"} ${ranks.join(", ")}`);
  const hedge = first.proven ? "" : "likely ", cost = job.lost === null ? "some time" : `${percent(first.lost)} of the run`;
  if (first.cause === "arrival_jitter") return `Waiting for ${who}${one ? ` on ${hostName(first.host)}` : ""} ${hedge}cost ${cost}`;
  if (first.cause === "network_jitter") {
    if (first.ports.length > 0) return `Waiting at port ${first.ports[0][1]} on ${first.ports[0][0]} ${first.ports[0][5] === "proven" ? hedge : "likely "}cost ${cost}`;
    const link = first.links.length === 1 && data.links[first.links[0]];
    return `Waiting for the ${link ? `link from rank ${link.from} to rank ${link.to}` : "network"} ${hedge}cost ${cost}`;
  }
  if (first.cause === "hang") return `The job ${hedge}hung at ${duration(first.begin)}`;
  if (first.cause === "clock_error") return `A clock is ${hedge}wrong, and no rank or link stands out as slow`;
  return `${causeName(first.cause)}: ${who}`;
}

function timeCard() {
  const causes = ["arrival_jitter", "network_jitter", "unresolved", ...(job.hang > 0 ? ["hang"] : [])];
  const row = (label, value, share) => el("tr", {}, el("td", { class: "text" }, label), el("td", {}, duration(value)), el("td", { class: "soft" }, share));
  return section("time", "Where the time went",
    el("div", { class: "big" }, job.lost === null ? "Unknown" : percent(job.lost)),
    el("div", { class: "soft" }, "of the run was lost"),
    job.cost !== "" && el("p", { class: "small" }, job.cost),
    note(`${percent(job.share)} of GPU time was wait:`),
    el("div", { class: "bar" }, causes.filter((cause) => job[cause] > 0).map((cause) =>
      el("span", { style: `--tone: var(--${causeTone(cause)}); flex: ${job[cause] / totalWait}` }))),
    el("table", {}, causes.map((cause) => row(key(causeTone(cause), causeName(cause)), job[cause], totalWait > 0 ? percent(job[cause] / totalWait) : "")),
      row(key("clock_error", "False skew"), job.falseSkew, "no wait")),
    el("p", { class: "soft small" }, "A wait that overlaps compute loses nothing.",
      10 * job.startup > totalWait && ` Start-up is ${duration(job.startup)} of it.`));
}

function verdict() {
  const cards = findings.map(findingCard);
  const more = cards.length > 4 && el("button", {
    class: "plain", click: () => { cards.forEach((card) => { card.hidden = false; }); more.hidden = true; },
  }, `Show ${cards.length < job.findings ? `the first ${cards.length} of` : "all"} ${job.findings} findings`);
  const none = cards.length === 0 && el("div", { class: "card" }, el("h2", {}, "No findings"),
    note("A finding is a rank, link or clock that stands out from the others. Some wait is normal: ranks never arrive quite together."));
  const warned = job.warnings.length > 0 && el("p", { class: "small" },
    el("button", { class: "plain", click: () => reveal(coverage) }, `${count(job.warnings.length, "warning")} about the evidence →`));
  return el("div", { id: "verdict" },
    el("div", { class: "lead" },
      el("div", { class: "soft" }, [`Job ${job.id}`, `${count(job.ranks, "rank")} on ${count(job.hosts, "host")}`,
        duration(job.end - job.begin), job.started].filter(Boolean).join(" · ")),
      el("h1", {}, headline()), job.unseen !== "" && note(job.unseen), warned),
    el("div", { class: "top" }, el("div", {}, cards, none, more && el("p", {}, more)), timeCard()));
}

const members = section("members", "Ranks and communicators",
  note("Skew is how long after the first rank one arrived. Caused is the others' wait that leads back to a rank."),
  table([["Rank"], ["Host"], ["Skew p50", duration], ["Skew p99", duration], ["Times last", number], ["Waited", duration], ["Caused", duration]],
    data.ranks.map(([rank, host, ...rest]) => [rank, hostName(host), ...rest]), { page: 8, search: "Find a rank or host" }),
  table([["Communicator"], ["Collectives", number], ["Incomplete", number], ["Skew p50", duration], ["Skew p99", duration], ["Wait", duration]],
    data.communicators, { page: 5 }));

const coverage = section("coverage", "Coverage",
  note("What the verdict rests on. Operations with missing or impossible stamps blame nobody."),
  facts([["Ranks with a trace", `${number(job.ranks)} of ${number(job.ranks + job.missing)}`],
    ["Collectives matched", number(job.collectives)], ["With stamps from every rank", number(job.measured)],
    ["Incomplete", number(job.incomplete)], ["Records dropped", number(job.dropped)], ["Skipped in reading", job.skipped || "Nothing"],
    ...Object.entries(job.setAside).map(([flaw, visits]) => [`Set aside: ${flaw.replaceAll("_", " ")}`, number(visits)])]),
  job.bursts ? note(job.bursts) : null,
  bullets(job.warnings),
  el("details", {}, el("summary", {}, "The report as text"), el("pre", {}, data.text)));

showPage("nccl-skew",
  [["verdict", "Verdict"], ["heat", "Heat map"], ["worst", "Collectives"], ["links", "Links"], fabric && ["fabric", "Fabric"], ["clocks", "Clocks"],
    pace && ["pace", "Steps"], ["members", "Ranks"], ["coverage", "Coverage"]].filter(Boolean),
  verdict(), stuck, data.pace.baseline ? [pace, heat] : [heat], worst, links, fabric, clocks, !data.pace.baseline && pace, members, coverage);
drawCharts();
