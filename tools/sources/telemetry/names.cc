#include "names.h"

#include <algorithm>
#include <array>

#include "text/format.h"
#include "util/lists.h"

namespace nccl_skew {

namespace {

using enum Signal;

constexpr std::array<std::pair<std::string_view, Signal>, 26> kLeaves{{
    {"in_octets", kOctetsIn},
    {"out_octets", kOctetsOut},
    {"transmit_octets", kOctetsOut},
    {"in_errors", kErrorsIn},
    {"in_fcs_errors", kErrorsIn},
    {"in_crc_errors", kErrorsIn},
    {"in_symbol_error", kErrorsIn},
    {"fec_uncorrectable_blocks", kErrorsIn},
    {"carrier_transitions", kErrorsIn},
    {"out_errors", kErrorsOut},
    {"in_discards", kDiscardsIn},
    {"out_discards", kDiscardsOut},
    {"dropped_pkts", kDiscardsOut},
    {"ecn_marked_pkts", kEcnMarks},
    {"in_mac_pause_frames", kPausesIn},
    {"in_pfc_frames", kPausesIn},
    {"pfc_pause_frames_in", kPausesIn},
    {"pfc_rx", kPausesIn},
    {"out_mac_pause_frames", kPausesOut},
    {"out_pfc_frames", kPausesOut},
    {"pfc_pause_frames_out", kPausesOut},
    {"pfc_tx", kPausesOut},
    {"max_queue_len", kPeakDepth},
    {"queue_depth", kPeakDepth},
    {"queue_size", kPeakDepth},
    {"avg_queue_len", kMeanDepth},
}};

bool ends_in(std::string_view path, std::string_view leaf) {
  return path.ends_with(leaf) && (path.size() == leaf.size() || path[path.size() - leaf.size() - 1] == '_');
}

auto find_leaf(std::string_view path) {
  if (path.ends_with("_total")) path.remove_suffix(6);
  return std::ranges::find_if(kLeaves, [&](const auto& leaf) { return ends_in(path, leaf.first); });
}

// Without the port of "leaf1:57400" or "[fd00::1]:57400".
std::string_view host_of(std::string_view address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  return std::ranges::count(address, ':') == 1 ? address.substr(0, address.find(':')) : address;
}

}  // namespace

std::string plain_name(std::string_view text) {
  std::string name = lower_case(text);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

std::optional<Signal> signal_of(std::string_view path) {
  const auto* const leaf = find_leaf(path);
  // Those count a part of the same packets again.
  if (leaf == kLeaves.end() || contains(path, "subinterface") || contains(path, "input_queues")) return std::nullopt;
  return leaf->second;
}

std::string_view leaf_of(std::string_view path) { return find_leaf(path)->first; }

std::optional<Label> label_of(std::string_view path) {
  const bool peers = contains(path, "neighbor");
  if (ends_in(path, "system_name")) return peers ? Label::kPeer : Label::kOwnName;
  if (peers && ends_in(path, "port_id")) return Label::kPeerPort;
  return only_if(ends_in(path, "state_hostname") && contains(path, "system"), Label::kOwnName);
}

std::string known_paths_pattern() {
  std::string leaves = "state_system_name|state_port_id|state_hostname";
  for (const auto& [leaf, signal] : kLeaves) list_item(leaves, leaf, "|");
  return ".*(" + leaves + ")(_total)?";
}

void Keys::set(std::string_view key, std::string_view value) {
  constexpr std::size_t kLongestName = 256;
  const std::string name = plain_name(key);
  value = value.substr(0, kLongestName);
  if (name == "source" || (name == "target" && source.empty())) source = host_of(value);
  if (name == "interface_name" || name == "interface_interface_id" || name == "interface_id") port = value;
  if (name == "queue_name" || name == "queue_queue_name") queue = value;
}

}  // namespace nccl_skew
