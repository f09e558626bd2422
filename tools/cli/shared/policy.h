#pragma once

#include "cli/options/command.h"
#include "text/format.h"
#include "text/log.h"
#include "timesync/attest/attest.h"
#include "util/lists.h"

namespace nccl_skew::cli {

// Says on standard error what a script needs to know, and gives the exit status. A policy never passes on no data.
inline int hold_to_policy(const timesync::Attestor& attestor, const std::vector<timesync::TimeFinding>& findings) {
  constexpr std::size_t kNamed = 10;
  for (const timesync::TimeFinding& finding : at_most(findings, kNamed)) complain("--policy: " + describe(finding));
  const std::vector<std::string> keys = attestor.unchecked();
  if (!keys.empty())
    complain("--policy: nothing here shows whether {} holds; `nccl-skew watch` records that, as root",
             list_some(keys, kNamed, ", ", ""));
  const bool no_host = attestor.last_readings().empty();
  if (no_host && keys.empty() && findings.empty())
    complain("--policy: there was no time daemon that it could be applied to");
  return !findings.empty() ? kLimitExceeded : !keys.empty() || no_host ? kFailed : kDone;
}

}  // namespace nccl_skew::cli
