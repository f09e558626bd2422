#include "net_variables.h"

#include "doctor/doctor.h"
#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::cli {

namespace {

// What puts our net plugin around the one that NCCL would load now. Applying them twice changes nothing.
Variables wrapper_variables() {
  const auto [site, file, set] = doctor::nccl_variable("NCCL_NET_PLUGIN");
  if (!set) return {{"NCCL_NET_PLUGIN", "skew"}};
  const std::string first = site.substr(0, site.find(','));
  if (first == "skew" || first.ends_with("libnccl-net-skew.so")) {
    const std::string wrapped = environment("NCCL_SKEW_NET");
    if (wrapped.empty()) return {{"NCCL_NET_PLUGIN", site}};
    return {{"NCCL_SKEW_NET", wrapped}, {"NCCL_NET_PLUGIN", site}};
  }
  // The rest of a list stays with NCCL as well, for a fallback whose interfaces the wrapper cannot switch to.
  return {{"NCCL_SKEW_NET", site.empty() ? "none" : site}, {"NCCL_NET_PLUGIN", "skew" + site.substr(first.size())}};
}

}  // namespace

std::vector<Option> with_net_options(NetArguments& arguments, std::vector<Option> others) {
  others.insert(others.end(),
                {{"--net", &arguments.wrap, "Also wrap the net plugin in use, to learn which NIC carries each link"},
                 {"--traffic-class", &arguments.traffic_class,
                  "Mark the job's traffic with this byte, which is four times its DSCP", "N"},
                 {"--rebind", &arguments.rebind,
                  "On sockets, let a collector move flows that collide. Every rank must have it."}});
  return others;
}

Variables net_variables(const NetArguments& arguments) {
  Variables variables = arguments.wrap || arguments.rebind ? wrapper_variables() : Variables{};
  if (arguments.rebind) variables.emplace_back("NCCL_SKEW_REBIND", "1");
  if (arguments.traffic_class.empty()) return variables;
  const auto value = parse_number<std::uint8_t>(arguments.traffic_class);
  if (!value) throw UsageError("--traffic-class: \"{}\" is not a whole number from 0 to 255", arguments.traffic_class);
  for (const char* name : {"NCCL_IB_TC", "NCCL_SKEW_TRAFFIC_CLASS"})
    variables.emplace_back(name, std::to_string(*value));
  // InfiniBand queues by service level. The byte's top three bits are its priority on Ethernet too.
  variables.emplace_back("NCCL_IB_SL", std::to_string(*value >> 5));
  return variables;
}

}  // namespace nccl_skew::cli
