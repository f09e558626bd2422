
#include "late_rank.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

std::string describe(const KernelLog& log, const Finding& finding) {
  const std::set<Index> late(finding.ranks.begin(), finding.ranks.end());
  KernelLog::Preludes preludes;
  for (const Index rank : late) {
    if (!log.ranks.contains(rank)) continue;
    for (const auto& [kernels, prelude] : log.ranks.at(rank).late) {
      preludes[kernels].length.add(prelude.length);
      preludes[kernels].idle.add(prelude.idle);
    }
  }
  const auto usual = std::ranges::max_element(preludes, {}, [](const auto& one) { return one.second.idle.weight; });
  if (usual == preludes.end() || usual->second.idle.weight <= 0) return "";
  const auto& [longest, last] = usual->first;
  const std::string idle = format_duration(usual->second.idle.value());
  if (longest.empty())
    return fmt::format("Before the late arrivals the GPU ran no other kernel, and was idle for {}.", idle);
  KernelLog::Mean elsewhere;
  for (const auto& [rank, habits] : log.ranks) {
    if (!late.contains(rank) && habits.lengths.contains(longest)) elsewhere.add(habits.lengths.at(longest));
  }
  return fmt::format("Before the late arrivals the GPU ran {} for {}{}{}, and was then idle for {}.", longest,
                     format_duration(usual->second.length.value()),
                     elsewhere.weight > 0 ? " (" + format_duration(elsewhere.value()) + " on other ranks)" : "",
                     last == longest ? "" : fmt::format(", ended with {}", last), idle);
}

}  // namespace

void quote_kernels(const KernelLog& log, Report& report) {
  for (Finding& finding : report.findings) {
    if (finding.cause != Cause::kArrivalJitter) continue;
    if (std::string sentence = describe(log, finding); !sentence.empty())
      finding.context.push_back(std::move(sentence));
  }
}

}  // namespace nccl_skew
