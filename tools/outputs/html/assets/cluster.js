// The cluster's page: which hosts to drain, jobs by cost, and hosts by week.
const hours = (value) => (value >= 9.95 || value === 0 ? number(Math.round(value)) : value.toFixed(value >= 0.1 ? 1 : 4));
const TONES = { healthy: "good", unknown: "unresolved", probation: "network_jitter", outside: "arrival_jitter", excluded: "other" };
const excluded = data.hosts.filter((host) => host.status === "excluded"), drained = excluded.filter((host) => host.drain);

function hostCard(host) {
  return el("div", { class: "card finding", style: `--tone: var(--${TONES[host.status]}); cursor: auto` },
    el("div", { class: "row" }, key(TONES[host.status], host.name), el("span", { class: "pill" }, host.drain ? "drain" : host.status)),
    bullets([...host.reasons, host.worsening].filter(Boolean)));
}

function verdict() {
  const notable = data.hosts.filter((host) => host.status === "excluded" || host.status === "probation" || host.worsening !== "");
  const headline = drained.length > 0 ? `${count(drained.length, "host")} should be drained`
    : excluded.length > 0 ? `${count(excluded.length, "host")} should be avoided` : "No fault follows a host";
  return el("div", { id: "verdict" },
    el("div", { class: "lead" }, el("div", { class: "soft" }, `${count(data.jobCount, "job")} on ${count(data.hostCount, "host")}`),
      el("h1", {}, headline), data.remarks.map((remark) => note(remark))),
    el("div", { class: "top" },
      el("div", {}, notable.slice(0, 4).map(hostCard),
        notable.length > 4 && el("details", {}, el("summary", {}, `${notable.length - 4} more`), notable.slice(4).map(hostCard)),
        data.commands !== "" && el("details", {}, el("summary", {}, "The commands for Slurm"), el("pre", {}, data.commands))),
      section("time", "GPU-hours lost", el("div", { class: "big" }, hours(data.hours)), note("With everything mended, in all these jobs."))));
}

const jobs = section("jobs", "Jobs by cost",
  data.jobs.length < data.jobCount && note(`The ${number(data.jobs.length)} costliest.`),
  table([["Job"], ["User"], ["Account"], ["Partition"], ["Started (UTC)"], ["GPUs", number], ["Lost", percent], ["GPU-hours", hours], ["Top finding"]],
    data.jobs.map((job) => [job.page ? el("a", { href: job.page }, job.id) : job.id, job.user, job.account, job.partition, job.started,
      job.ranks, job.lost, job.hours, job.finding]), { search: "Find a job, user or host" }));

// The table sorts by the number of faults, and the cell shows the rest.
function weekCell([seen, atFault, lost]) {
  if (seen === 0) return null;
  const style = `--share: ${atFault > 0 ? 25 + (45 * atFault) / seen : 0}%`;
  const cell = tip(el("span", { class: "week", style }, `${atFault} of ${seen}`), () => [`At fault in ${atFault} of ${count(seen, "job")}`, `${hours(lost)} GPU-hours`]);
  return { cell, valueOf: () => atFault };
}

const hosts = section("hosts", "Hosts by week",
  note("The jobs in which a host was at fault, of all that began on it in that week."),
  table([["Host"], ["Status"], ...data.weeks.map((monday) => [monday, (week) => week.cell])],
    data.hosts.map((host) => [host.name, key(TONES[host.status], host.status), ...host.weeks.map(weekCell)]), { page: 16, search: "Find a host" }));

showPage("nccl-skew", [["verdict", "Verdict"], ["jobs", "Jobs"], ["hosts", "Hosts"]], verdict(), jobs, hosts);
