// The ranges of `nsys profile --trace=nccl`, which come from a profiler plugin of Nsight's. An operation may have one
// for the user's call, one for NCCL's enqueueing of it, and one for each channel on the GPU.
#pragma once

#include <functional>

#include "nccl_calls.h"

namespace nccl_skew {

class NcclEvents {
 public:
  // Payloads name types, functions and communicators by their ids among the export's strings.
  using Strings = std::function<std::string(std::uint64_t)>;
  explicit NcclEvents(Strings strings) : strings_(std::move(strings)) {}

  // Any range.
  void add(std::int64_t thread, Stretch time, std::string_view name, const Payload& payload);

  bool empty() const { return operations_.empty(); }
  // To name CUDA's kernels by.
  void give_calls(NcclCalls& calls) const;
  // For an export that has no kernels. Each has its process in `pid`.
  std::vector<Capture> captures() const;
  // Of communicators, by group.
  const std::map<std::string, std::string>& names() const { return names_; }

 private:
  struct Operation {
    std::int64_t thread = 0;
    NcclCalls::Range call;  // its time is empty if the call was not seen
    bool captured = false;  // into a CUDA graph
    Nanos enqueued = 0;
    Stretch channels{kMaxTime, kMinTime};
  };
  const std::string& text(const Payload& payload, std::string_view key);

  Strings strings_;
  std::map<std::uint64_t, std::string> texts_;
  std::map<std::string, std::string> names_;
  // By process, communicator, rank and call. A graph's call is run many times, each with a group of its own.
  std::map<std::tuple<std::int64_t, std::uint64_t, std::int64_t, std::uint64_t, std::uint64_t>, Operation> operations_;
};

}  // namespace nccl_skew
