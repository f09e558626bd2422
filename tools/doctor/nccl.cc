// Which NCCL a job would get, and what is known to go wrong with it under a profiler.
#include <fmt/core.h>

#include "doctor.h"
#include "inquiry.h"
#include "nccl_skew/nccl_faults.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::doctor {
namespace {

constexpr const char* kUpgrade =
    "Use NCCL 2.28 or later. Under PyTorch from pip, upgrade its nvidia-nccl-cu12 or nvidia-nccl-cu13 package, or put "
    "a "
    "newer libnccl.so.2 in LD_PRELOAD; LD_LIBRARY_PATH does not replace it.";

// Says why PyTorch gave none.
Nccl find_pytorchs(const std::string& python, Checks& checks) {
  const std::string program = python.empty() ? "python3" : python;
  const Answer torch = ask_pytorch(program);
  if (torch.number("version") > 0) return {torch.number("version"), torch["path"], torch["torch"]};
  const std::string elsewhere =
      "If the job runs in another environment, run this there, or name its Python with --python.";
  if (!torch["error"].empty()) {
    checks.push_back({"pytorch", Status::kFault, fmt::format("{} cannot import PyTorch: {}.", program, torch["error"]),
                      fmt::format("Make `{} -c 'import torch'` work. {}", program, elsewhere)});
  } else if (!torch["torch"].empty()) {
    checks.push_back({"pytorch", Status::kWarning, fmt::format("PyTorch {} is built without NCCL.", torch["torch"]),
                      "Install a CUDA build of PyTorch. " + elsewhere});
  } else {
    checks.push_back({"pytorch", python.empty() ? Status::kNote : Status::kFault,
                      fmt::format("PyTorch was not checked: {}.", torch["absent"]), elsewhere});
  }
  return {};
}

}  // namespace

Nccl check_nccl(const std::string& library, const std::string& python, Checks& checks) {
  const Answer plain = ask_library(library.empty() ? "libnccl.so.2" : library);
  if (!library.empty() && plain.number("version") <= 0)
    throw Error("--nccl: " + (plain["error"].empty() ? library + " is not NCCL" : plain["error"]));
  Nccl nccl = library.empty() ? find_pytorchs(python, checks) : Nccl{};
  if (nccl.version == 0) nccl = {plain.number("version"), plain["path"]};
  if (nccl.version <= 0) {
    checks.push_back({"nccl", Status::kWarning,
                      fmt::format("No NCCL was found, so its version is unchecked ({}).", plain["error"]),
                      "Name the job's Python with --python, or its libnccl.so.2 with --nccl."});
    return {};
  }

  Check check{"nccl"};
  check.finding = nccl.torch.empty() ? fmt::format("NCCL {} is at {}.", format_release(nccl.version), nccl.path)
                                     : fmt::format("PyTorch {} loads NCCL {} from {}.", nccl.torch,
                                                   format_release(nccl.version), nccl.path);
  if (plain.number("version") > 0 && plain.number("version") != nccl.version)
    check.finding +=
        fmt::format(" It does not use the {} on the library path.", format_release(plain.number("version")));
  if (nccl.version < nccl_release(2, 27)) {
    check.status = Status::kFault;
    check.finding += " Before 2.27 NCCL gives a profiler no GPU stamps, so there would be no trace.";
    check.mend = kUpgrade;
  }
  checks.push_back(std::move(check));
  return nccl;
}

void check_nccl_bugs(const Nccl& nccl, Checks& checks) {
  if (nccl.version < nccl_release(2, 27)) return;
  const std::string mend = fmt::format(
      "Add `export {}=0` to the batch script, for every rank: ranks that disagree on it hang or get wrong data. "
      "`nccl-skew env` prints it.",
      kBroadcastVariable);
  if (!hides_broadcasts(nccl.version, 0, nccl_variable(kBroadcastVariable).value)) {
    checks.push_back({"broadcast", Status::kOk, "Broadcasts are recorded."});
  } else if (has_known_rings(nccl.version)) {
    checks.push_back({"broadcast", Status::kNote,
                      "This NCCL does not report broadcasts, so they go unrecorded. All else is measured.", mend});
  } else {
    checks.push_back({"broadcast", Status::kFault,
                      "This NCCL is newer than the plugin knows, and a Broadcast might crash it with GPU stamps on. "
                      "The plugin would leave them off, and measure no skew.",
                      mend});
  }
  if (nccl.version < nccl_release(2, 28)) {
    checks.push_back({"nccl", Status::kNote,
                      "This NCCL reports no launches, so a late rank's host cannot be told from its GPU.", kUpgrade});
  }
}

}  // namespace nccl_skew::doctor
