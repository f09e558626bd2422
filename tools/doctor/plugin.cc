// Whether NCCL would load our plugin from this environment, or somebody else's.
#include <fmt/core.h>

#include <filesystem>

#include "doctor.h"
#include "inquiry.h"
#include "nccl_skew/file.h"
#include "nccl_skew/vocabulary.h"
#include "util/lists.h"

namespace nccl_skew::doctor {
namespace {

constexpr const char* kSwitchOn =
    "Put `eval \"$(nccl-skew env)\"` in the batch script, or start the job with `nccl-skew run --`.";

bool is_ours(const std::string& name, std::string_view kind) {
  return name == "skew" || contains(name, fmt::format("libnccl-{}-skew", kind));
}

std::string where(const Variable& variable) { return variable.file.empty() ? "" : " in " + variable.file; }

Check check_loading(const std::string& name, std::string_view kind, const Nccl& nccl, const std::string& installed) {
  const bool old = nccl.version > 0 && nccl.version < nccl_release(2, 28);
  if (old && (kind == "net" || name.find('/') != std::string::npos)) {
    return {
        "plugin", Status::kFault,
        fmt::format("Before 2.28 NCCL finds no profiler {}.", kind == "net" ? "inside a net plugin" : "by its path"),
        kSwitchOn};
  }
  const Answer library = ask_library(name == "skew" ? fmt::format("libnccl-{}-skew.so", kind) : name);
  const std::string error = library["error"];
  if (contains(error, "GLIBC")) {
    return {"plugin", Status::kFault, fmt::format("NCCL could not load the plugin: {}.", error),
            "Build nccl-skew on a system whose C library is no newer than this one's."};
  }
  if (!error.empty()) {
    return {"plugin", Status::kFault,
            fmt::format("NCCL could not load the plugin, and would run on without it: {}.", error),
            installed.empty() ? "Reinstall nccl-skew."
                              : fmt::format("Add {} to LD_LIBRARY_PATH, as `nccl-skew env` does.",
                                            std::filesystem::path(installed).parent_path().string())};
  }
  if (kind == "profiler" && library.number("profiler") == 0)
    return {"plugin", Status::kFault, library["path"] + " has no profiler in it.", "Reinstall nccl-skew."};
  if (nccl_variable("NCCL_SKEW_ENABLE").value == "0")
    return {"plugin", Status::kWarning, "NCCL_SKEW_ENABLE=0 leaves the plugin idle.", "Unset it."};
  std::error_code ignored;
  if (!installed.empty() && !std::filesystem::equivalent(std::filesystem::path(library["path"]).parent_path(),
                                                         std::filesystem::path(installed).parent_path(), ignored)) {
    return {"plugin", Status::kNote,
            fmt::format("NCCL would load {}, which is not from this installation.", library["path"]),
            "If that is not meant: " + std::string(kSwitchOn)};
  }
  return {"plugin", Status::kOk, fmt::format("NCCL would load {}.", library["path"])};
}

Check check_unnamed(const std::string& installed) {
  const std::string error =
      installed.empty() ? "it is not in the lib folder beside this program's bin" : ask_library(installed)["error"];
  if (!error.empty())
    return {"plugin", Status::kFault, fmt::format("The plugin cannot be loaded: {}.", error), "Reinstall nccl-skew."};
  return {"plugin", Status::kWarning, fmt::format("{} loads, but this environment does not switch it on.", installed),
          kSwitchOn};
}

Check check_rivals(const Variable& profiler, bool through_net) {
  const auto chain = [](const std::string& name) {
    return fmt::format("To keep both, set NCCL_PROFILER_PLUGIN=skew and NCCL_SKEW_CHAIN={}.", name);
  };
  if (profiler.value == "none" || profiler.value == "NONE")
    return {"profiler", Status::kFault,
            fmt::format("NCCL_PROFILER_PLUGIN={}{} forbids every profiler.", profiler.value, where(profiler)),
            kSwitchOn};
  if (!profiler.value.empty() && !is_ours(profiler.value, "profiler")) {
    return {"profiler", Status::kFault,
            fmt::format("NCCL loads one profiler, and NCCL_PROFILER_PLUGIN={}{} names another.", profiler.value,
                        where(profiler)),
            chain(profiler.value)};
  }
  if (!environment("NSYS_PROFILING_SESSION_ID").empty()) {
    return {"profiler", Status::kWarning, "This runs under Nsight Systems, whose `-t nccl` replaces the plugin.",
            "Trace with `-t cuda,nvtx`."};
  }
  if (const std::string chained = nccl_variable("NCCL_SKEW_CHAIN").value; !chained.empty()) {
    Answer second = ask_library(chained);
    if (second["path"].empty() && chained.find('/') == std::string::npos)
      second = ask_library("libnccl-profiler-" + chained + ".so");
    if (second.number("profiler") > 0)
      return {"profiler", Status::kOk, fmt::format("The plugin would pass events on to {}.", second["path"])};
    return {"profiler", Status::kWarning,
            fmt::format("NCCL_SKEW_CHAIN={} is no profiler that loads: {}.", chained,
                        second["error"].empty() ? "it exports none" : second["error"]),
            "Give its full path, or add its folder to LD_LIBRARY_PATH."};
  }
  // What NCCL would load, were ours not named.
  const Variable configured = configured_variable("NCCL_PROFILER_PLUGIN");
  const bool site_names_one =
      !configured.value.empty() && configured.value != "none" && !is_ours(configured.value, "profiler");
  const std::string usual = site_names_one ? configured.value : ask_library("libnccl-profiler.so")["path"];
  if (usual.empty()) return {"profiler", Status::kOk, "No other profiler competes."};
  if (through_net)
    return {"profiler", Status::kFault, usual + " wins over a profiler inside the net plugin.", chain(usual)};
  return {
      "profiler", Status::kWarning,
      fmt::format("Ours would displace this site's profiler, {}{}.", usual, site_names_one ? where(configured) : ""),
      chain(usual)};
}

}  // namespace

void check_plugin(const Nccl& nccl, const std::string& installed, Checks& checks) {
  const Variable profiler = nccl_variable("NCCL_PROFILER_PLUGIN");
  const std::string nets = nccl_variable("NCCL_NET_PLUGIN").value;
  const std::string net = nets.substr(0, nets.find(','));
  const bool through_net = profiler.value.empty() && is_ours(net, "net");
  checks.push_back(is_ours(profiler.value, "profiler") ? check_loading(profiler.value, "profiler", nccl, installed)
                   : through_net                       ? check_loading(net, "net", nccl, installed)
                                                       : check_unnamed(installed));
  checks.push_back(check_rivals(profiler, through_net));

  const Variable site = configured_variable("NCCL_NET_PLUGIN");
  if (is_ours(net, "net") && nccl_variable("NCCL_SKEW_NET").value.empty() && !site.value.empty() &&
      site.value != "none" && site.value != nets) {
    checks.push_back(
        {"plugin", Status::kFault,
         fmt::format("Our net plugin would displace NCCL_NET_PLUGIN={}{}, and the job would lose that network.",
                     site.value, where(site)),
         fmt::format("Set NCCL_SKEW_NET={}.", site.value)});
  }
}

}  // namespace nccl_skew::doctor
