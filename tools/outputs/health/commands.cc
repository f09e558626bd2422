#include "commands.h"

#include "text/format.h"
#include "text/host_list.h"

namespace nccl_skew::health {

namespace {

LeftOut for_each_named(const Health& health, auto wanted, auto each) {
  LeftOut unsafe;
  for (const HostHealth& host : health.hosts) {
    if (!std::invoke(wanted, host)) continue;
    is_plain_name(host.evidence.name) && !host.evidence.made_up ? each(host) : unsafe.push_back(host.evidence.name);
  }
  return unsafe;
}

// A GPU's names come from a job.
std::string quoted_reason(const HostHealth& host) {
  constexpr std::size_t kLongest = 300;
  return shell_quoted(printable(("nccl-skew: " + describe(host.evidence.record)).substr(0, kLongest)));
}

}  // namespace

LeftOut write_slurm(std::ostream& out, const Health& health) {
  std::vector<std::string> names;
  LeftOut unsafe = for_each_named(
      health, [&](const HostHealth& host) { return health.picked || host.status == Status::kExcluded; },
      [&](const HostHealth& host) { names.push_back(short_name(host.evidence.name)); });
  out << compress_hosts(names) << '\n';
  return unsafe;
}

// The kubelet names its node after the host, in lower case.
LeftOut write_kubernetes(std::ostream& out, const Health& health) {
  if (health.picked) {
    out << "affinity:\n  nodeAffinity:\n    requiredDuringSchedulingIgnoredDuringExecution:\n      nodeSelectorTerms:\n"
           "        - matchExpressions:\n            - key: kubernetes.io/hostname\n              operator: In\n       "
           "       values:\n";
    for (const HostHealth& host : health.hosts)
      out << fmt::format("                - \"{}\"\n", lower_case(host.evidence.name));
    return {};
  }
  return for_each_named(
      health, [](const HostHealth&) { return true; },
      [&](const HostHealth& host) {
        out << fmt::format(
            "kubectl label node {} --overwrite nccl-skew/health={} nccl-skew/clock={} nccl-skew/jitter={}\n",
            lower_case(host.evidence.name), name_of(host.status), name_of(host.clock.verdict),
            name_of(host.jitter.verdict));
      });
}

// To Slurm, a node called ALL is every node.
LeftOut write_scontrol(std::ostream& out, const Health& health) {
  return for_each_named(
      health, [](const HostHealth& host) { return host.drain && lower_case(short_name(host.evidence.name)) != "all"; },
      [&](const HostHealth& host) {
        out << fmt::format("scontrol update NodeName={} State=DRAIN Reason={}\n", short_name(host.evidence.name),
                           quoted_reason(host));
      });
}

LeftOut write_kubectl(std::ostream& out, const Health& health) {
  return for_each_named(health, &HostHealth::drain, [&](const HostHealth& host) {
    out << fmt::format("kubectl annotate node {0} --overwrite nccl-skew/reason={1}\nkubectl cordon {0}\n",
                       lower_case(host.evidence.name), quoted_reason(host));
  });
}

void write_scontrol_resume(std::ostream& out, const std::vector<std::string>& hosts) {
  for (const std::string& host : hosts)
    out << fmt::format("scontrol update NodeName={} State=RESUME\n", short_name(host));
}

void write_kubectl_resume(std::ostream& out, const std::vector<std::string>& hosts) {
  for (const std::string& host : hosts)
    out << fmt::format("kubectl annotate node {0} nccl-skew/reason-\nkubectl uncordon {0}\n", lower_case(host));
}

}  // namespace nccl_skew::health
