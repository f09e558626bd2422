// NCCL's names for operations, as the small numbers that a trace stores. The numbers are part of the format.
#pragma once

#include <cstdint>
#include <string_view>

namespace nccl_skew {

// A name that is not listed gets a code from 128 up, so that its sequence numbers stay apart from other names'.
enum class Function : std::uint8_t {
  kUnknown,
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kReduce,
  kSend,
  kRecv,
  kAllToAll,
  kGather,
  kScatter,
  kSendRecv,  // a matched send and receive, or an imported kernel that does not say which it was
};
enum class Algorithm : std::uint8_t { kUnknown, kRing, kTree, kCollNetDirect, kCollNetChain, kNvls, kNvlsTree, kPat };
enum class Protocol : std::uint8_t { kUnknown, kSimple, kLl, kLl128 };

// These take NCCL's spelling, or null. They allocate nothing.
Function function_named(const char* name);
Algorithm algorithm_named(const char* name);
Protocol protocol_named(const char* name);
std::uint32_t element_bytes(const char* datatype);

std::string_view name_of(Function function);
std::string_view name_of(Algorithm algorithm);
std::string_view name_of(Protocol protocol);

constexpr bool is_message(Function f) { return f == Function::kSend || f == Function::kRecv; }

// As ncclGetVersion() numbers releases.
constexpr int nccl_release(int major, int minor) { return major * 10000 + minor * 100; }

}  // namespace nccl_skew
