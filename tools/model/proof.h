// What NCCL's stamps prove. A case that is not listed proves nothing.
#pragma once

#include "segment.h"

namespace nccl_skew {

// No rank can finish one of these before every rank has arrived.
constexpr bool synchronises(Function function) {
  return function == Function::kAllReduce || function == Function::kAllGather || function == Function::kReduceScatter;
}

constexpr bool has_root(Function function) {
  using enum Function;
  return function == kBroadcast || function == kReduce || function == kGather || function == kScatter;
}

// A stop stamp is thread 0's. Before 2.31 it does not wait for its block: in a Tree it only reduces upward, and in
// NVLS it only scatters. In a kernel that both sends and receives it only sends, in 2.31 too.
inline bool stop_is_finish(const Job& job, const Capabilities& sees, const Call& call) {
  if (sees.true_stops) return true;
  if (!call.every_channel) return false;
  if (is_message(call.function)) return call.batch_size == 1;
  return call.algorithm == Algorithm::kRing || job.ranks[call.rank].nccl_version >= nccl_release(2, 31);
}

// With LL and LL128 the GPU polls for the data itself, so a net plugin may report the receive complete at once.
// A send's protocol is not announced, but LL is used only up to 16 KiB a channel, which doubles on the wire.
inline bool completion_is_arrival(const Rank& receiver, const Operation& operation, Protocol protocol,
                                  std::uint64_t step_bytes) {
  return !receiver.external_net || protocol == Protocol::kSimple ||
         (operation.function == Function::kSendRecv && step_bytes > 65536);
}

}  // namespace nccl_skew
