#include "nccl_skew/vocabulary.h"

#include <array>

#include "nccl_skew/trace/records.h"

namespace nccl_skew {
namespace {

using namespace std::string_view_literals;

constexpr std::array kFunctions = {"Unknown"sv,   "AllReduce"sv, "AllGather"sv, "ReduceScatter"sv,
                                   "Broadcast"sv, "Reduce"sv,    "Send"sv,      "Recv"sv,
                                   "AlltoAll"sv,  "Gather"sv,    "Scatter"sv,   "SendRecv"sv};
constexpr std::array kAlgorithms = {"unknown"sv,       "RING"sv, "TREE"sv,      "COLLNET_DIRECT"sv,
                                    "COLLNET_CHAIN"sv, "NVLS"sv, "NVLS_TREE"sv, "PAT"sv};
constexpr std::array kProtocols = {"unknown"sv, "SIMPLE"sv, "LL"sv, "LL128"sv};

template <class Enum, class Names>
Enum find(const Names& names, const char* name) {
  const std::string_view wanted = name != nullptr ? name : "";
  for (std::size_t i = 1; i < names.size(); ++i) {
    if (names[i] == wanted) return static_cast<Enum>(i);
  }
  return Enum::kUnknown;
}

template <class Names, class Enum>
std::string_view spell(const Names& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return names[index < names.size() ? index : 0];
}

}  // namespace

Function function_named(const char* name) {
  const auto known = find<Function>(kFunctions, name);
  if (known != Function::kUnknown || name == nullptr) return known;
  unsigned hash = 0;
  for (const char c : std::string_view(name)) hash = hash * 31 + static_cast<unsigned char>(c);
  return static_cast<Function>(128 + hash % 128);
}

Algorithm algorithm_named(const char* name) { return find<Algorithm>(kAlgorithms, name); }
Protocol protocol_named(const char* name) { return find<Protocol>(kProtocols, name); }

// Every NCCL type name holds its width as its first number: ncclInt8, ncclBfloat16, ncclFloat8e4m3.
std::uint32_t element_bytes(const char* datatype) {
  for (const char* c = datatype; c != nullptr && *c != 0; ++c) {
    if (*c == '1') return 2;
    if (*c == '3') return 4;
    if (*c == '6') return 8;
    if (*c == '8') break;
  }
  return 1;
}

std::string_view name_of(Function function) { return spell(kFunctions, function); }
std::string_view name_of(Algorithm algorithm) { return spell(kAlgorithms, algorithm); }
std::string_view name_of(Protocol protocol) { return spell(kProtocols, protocol); }

std::string_view trace::name_of(ClockSource source) { return spell(std::array{"system"sv, "phc"sv}, source); }
std::string_view trace::name_of(SyncState state) {
  return spell(std::array{"unknown"sv, "locked"sv, "unlocked"sv, "holdover"sv}, state);
}
std::string_view trace::name_of(Timescale timescale) {
  return spell(std::array{"unknown"sv, "UTC"sv, "TAI"sv}, timescale);
}

}  // namespace nccl_skew
