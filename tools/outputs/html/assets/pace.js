// What a step is made of: in this run, before and after each change of pace, and in the baseline.
const STEP_PARTS = [["Compute", "unresolved"], ["Wait", "arrival_jitter"], ["Transfer", "transfer"]];

function stepChart(bars, width) {
  const totals = bars.map(([, ...parts]) => parts.reduce((a, b) => a + b));
  const f = frame({
    width, height: 30 * bars.length + 48, left: 140, title: "Mean step time",
    x: { min: 0, max: Math.max(1.12 * Math.max(...totals), 1), time: true, label: "Mean step time" },
    y: { min: 0, max: bars.length, down: true, label: "Steps", ticks: bars.map(([label], i) => [i + 0.5, label]) },
  });
  bars.forEach(([, ...parts], i) => {
    let from = 0;
    parts.forEach((part, k) => {
      const [name, tone] = STEP_PARTS[k];
      tip(f.add("rect", { x: f.sx(from), width: Math.max(f.sx(from + part) - f.sx(from), 0), y: f.sy(i + 0.2), height: 18, fill: `var(--${tone})` }),
        () => [`${name}: ${duration(part)}`]);
      from += part;
    });
    f.add("text", { class: "strong", x: f.sx(from) + 6, y: f.sy(i + 0.5) + 4 }, duration(from));
  });
  return f.root;
}

function stepTime({ baseline, bars, ...steps }) {
  return Boolean(baseline || bars) && section("pace", baseline ? "Against the baseline" : "Step time",
    baseline && el("p", {}, sentence(baseline.summary)),
    bars && [
      note(`${count(steps.count, "step")}: median ${duration(steps.median)}, p99 ${duration(steps.p99)}. Compute is all the time outside NCCL's kernels.`,
        steps.earlyStops && " It includes much of the transfer, as this NCCL stamps some ends early."),
      chart((width) => stepChart(bars, width)),
      el("div", { class: "row" }, STEP_PARTS.map(([name, tone]) => key(tone, name))),
    ],
    baseline?.differences.length > 0 && table([["What differs"], ["Baseline"], ["Now"]], baseline.differences));
}
