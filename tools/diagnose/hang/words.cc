#include "words.h"

#include "text/format.h"

namespace nccl_skew {
namespace {

std::string place_operation(const Job& job, const StuckOperation& stuck_op) {
  if (const Communicator& own = job.communicators[stuck_op.communicator]; own.forming)
    return fmt::format("the making of a communicator of {} ranks", own.members.size());
  return fmt::format("{} of communicator {}", operation_name(stuck_op.function, stuck_op.sequence),
                     describe_communicator(job, stuck_op.communicator));
}

std::string place_ranks(const Job& job, const std::vector<Index>& ranks) {
  if (job.host_of(ranks.front()).made_up) return describe_ranks(job, ranks);
  const std::set<Index> hosts = hosts_with(job, ranks);
  return fmt::format("{} on {}", describe_ranks(job, ranks),
                     hosts.size() == 1 ? job.hosts[*hosts.begin()].name : format_count(hosts.size(), "host"));
}

std::string list(const auto& items, const auto& describe) {
  return list_some(items, 4, "; ", "; and {} more", describe);
}

std::string describe_mismatch(const Job& job, const std::vector<const StuckOperation*>& stuck_ops) {
  const StuckOperation& stuck_op = *stuck_ops.front();
  const auto disagree = [&](const char* subject, const auto& parties, const char* unit) {
    const auto gave = [&](const auto& party) {
      return fmt::format("{} gave {}{}", describe_ranks(job, party.second), party.first, unit);
    };
    return fmt::format("ranks disagree on the {} of {}: {}", subject, place_operation(job, stuck_op),
                       list(parties, gave));
  };
  if (stuck_op.types.size() > 1) return disagree("type", stuck_op.types, "");
  if (stuck_op.sizes.size() > 1) return disagree("size", stuck_op.sizes, " bytes");
  if (stuck_op.roots.size() > 1) return disagree("root", stuck_op.roots, "");
  return fmt::format("ranks disagree on the function to call in communicator {}: {}",
                     describe_communicator(job, stuck_op.communicator), list(stuck_ops, [&](const StuckOperation* one) {
                       return fmt::format("{} called {}", describe_ranks(job, keys_of(one->inside)),
                                          operation_name(one->function, one->sequence));
                     }));
}

void explain_ranks(const Job& job, const RankStatus& first, const std::string& operation, Finding& finding) {
  const Rank& rank = job.ranks[finding.ranks.front()];
  const std::string who = place_ranks(job, finding.ranks);
  const std::string host = job.hosts[rank.host].made_up ? "its host" : job.hosts[rank.host].name;
  const std::string process = rank.pid != 0 ? fmt::format("process {}", rank.pid) : fmt::format("rank {}", rank.number);
  const char* is = finding.ranks.size() == 1 ? "is" : "are";
  if (finding.kind == Kind::kGone) {
    finding.summary = fmt::format("{} {} gone, and missing from {}", who, is, operation);
    finding.advice =
        first.closed
            ? fmt::format(
                  "Process {} shut NCCL down in good order while the others went on. Look in its output for "
                  "an exception, or for data that ran out early.",
                  rank.pid)
            : fmt::format(
                  "Process {} was killed or frozen, or its trace stopped reaching the disk. Read its output, and "
                  "the kernel log of {} at that time for an Xid, the OOM killer or a reboot.",
                  rank.pid, host);
  } else if (finding.kind == Kind::kNotStarted) {
    finding.summary = fmt::format("{} enqueued {}, but the GPU never started it", who, operation);
    finding.advice = fmt::format(
        "The stream is held up by something other than NCCL: a kernel that does not end, an event, or a failed GPU. "
        "Look for an Xid in the kernel log of {}, and attach cuda-gdb to {}.",
        host, process);
  } else {
    const char* act = job.communicators[finding.communicator].forming ? "came to" : "called";
    finding.summary = first.closed ? fmt::format("{} never {} {}", who, act, operation)
                                   : fmt::format("{} {} alive but never {} {}", who, is, act, operation);
    finding.advice = fmt::format(
        "Take the stack of {} on {} (py-spy dump --pid {}). Look for a stuck data loader or file system, or a "
        "branch that not every rank takes.",
        process, host, rank.pid != 0 ? std::to_string(rank.pid) : "PID");
    if (first.progressed > finding.begin + finding.size / 2)
      finding.context.push_back(fmt::format("Rank {} is still finishing other operations.", rank.number));
  }
}

void name_sites(const Job& job, const std::vector<const StuckOperation*>& stuck_ops, Finding& finding) {
  std::map<std::string, std::vector<Index>> sites;
  for (const StuckOperation* stuck_op : stuck_ops) {
    for (const auto& [rank, entry] : stuck_op->inside) {
      if (!entry->site.empty()) sites[entry->site].push_back(rank);
    }
  }
  const auto name = [&](const auto& site) { return describe_ranks(job, site.second) + " at " + site.first; };
  if (!sites.empty()) finding.context.push_back("Called by " + list(sites, name) + ".");
}

void explain_links(const Job& job, const std::string& operation, Finding& finding) {
  const Link& link = finding.links.front();
  const bool one_pair = std::ranges::all_of(
      finding.links, [&](const Link& other) { return other.from == link.from && other.to == link.to; });
  const std::string ends = fmt::format("{} to {}", describe_rank(job, link.from), describe_rank(job, link.to));
  finding.summary =
      fmt::format("{} stopped moving in {}",
                  finding.links.size() == 1 ? fmt::format("the link from {} (channel {})", ends, link.channel)
                  : one_pair                ? fmt::format("{} channels from {}", finding.links.size(), ends)
                             : fmt::format("{} links, such as that from {},", finding.links.size(), ends),
                  operation);
  finding.advice = fmt::format(
      "Check the port state (ibstat), cables and switch ports between {} and {}, and the switches' logs at that time.",
      job.host_of(link.from).name, job.host_of(link.to).name);
}

}  // namespace

void explain_hang(const Job& job, const std::vector<RankStatus>& statuses,
                  const std::vector<const StuckOperation*>& stuck_ops, Finding& finding) {
  const StuckOperation& stuck_op = *stuck_ops.front();
  const std::string operation = place_operation(job, stuck_op);
  switch (finding.kind) {
    case Kind::kLink:
      explain_links(job, operation, finding);
      break;
    case Kind::kMismatch:
      finding.summary = describe_mismatch(job, stuck_ops);
      finding.advice =
          "This is a fault in the program, so draining a node will not help. Look for shapes or branches that depend "
          "on "
          "a rank's data; with PyTorch, TORCH_DISTRIBUTED_DEBUG=DETAIL names the call.";
      break;
    case Kind::kCycle:
      finding.summary =
          "ranks wait for each other in a cycle: " + list(stuck_ops, [&](const StuckOperation* one) {
            return fmt::format("{} in {}", describe_ranks(job, keys_of(one->inside)), place_operation(job, *one));
          });
      finding.advice =
          "Each of these operations lacks a rank that is inside the next. This is a fault in the program: make all "
          "ranks "
          "call them in the same order, or put them in one group.";
      break;
    case Kind::kNeverJoined:
      finding.summary = fmt::format(
          "{} {} never came to {}",
          std::string(finding.absent.empty() ? "its member" : "rank") + (stuck_op.untraced.size() == 1 ? "" : "s"),
          format_ranges(finding.absent.empty()
                            ? std::vector<std::int64_t>(stuck_op.untraced.begin(), stuck_op.untraced.end())
                            : finding.absent),
          operation);
      finding.advice =
          "Read the output of those that never came: they failed or are stuck before their call to NCCL. A rank that "
          "is only slow to start, or whose trace is missing, looks the same.";
      break;
    case Kind::kUntraced:
      finding.summary = fmt::format("{} waits, and the {} there {} no trace", operation,
                                    (stuck_op.untraced.size() == 1 ? "member numbered " : "members numbered ") +
                                        format_ranges({stuck_op.untraced.begin(), stuck_op.untraced.end()}),
                                    stuck_op.untraced.size() == 1 ? "has" : "have");
      finding.advice =
          "The traced ranks are victims. Gather every rank's trace, or read the output of those without one.";
      break;
    case Kind::kGroup:
      finding.summary = fmt::format("every rank entered {}, and it never finished", operation);
      finding.advice =
          job.communicators[stuck_op.communicator].forming
              ? "All came, and could not reach each other. Check NCCL_SOCKET_IFNAME, and firewalls between these hosts."
          : job.communicators[stuck_op.communicator].hosts == 1
              ? "The group is within one host: look for an Xid in its kernel log, and check NVLink (nvidia-smi nvlink "
                "-e)."
              : "No network link is seen to be stuck. Look for an Xid or an NVLink error on these hosts. With "
                "NCCL_SKEW_LEVEL=kernel, links are not recorded.";
      break;
    default:
      explain_ranks(job, statuses[finding.ranks.front()], operation, finding);
  }
  const auto waiting = std::ranges::count(finding.stuck, RankState::kStarted, &StuckRank::state);
  finding.summary += "; " + (waiting > 0 ? format_count(waiting, "rank") + " hung" : "nothing moved");
  if (finding.size > 0) finding.summary += " for " + format_duration(finding.size);
  name_sites(job, stuck_ops, finding);
}

}  // namespace nccl_skew
