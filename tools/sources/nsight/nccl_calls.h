// NCCL's own NVTX ranges in an Nsight export. Their payloads name each call's communicator, which kernels do not.
#pragma once

#include <map>
#include <span>

#include "payload.h"
#include "sources/captures/captures.h"

namespace nccl_skew {

class NcclCalls {
 public:
  struct Launch {
    std::int64_t thread;  // Nsight's global id
    Nanos time;
    std::int64_t device;
    Kernel* kernel;
  };

  struct Place {
    std::int64_t position = -1;
    std::int64_t size = 0;

    bool operator==(const Place&) const = default;
  };
  struct Range {
    Stretch time;
    std::uint64_t communicator = 0;
    Function function = Function::kUnknown;
    std::int64_t peer = -1;
    std::uint64_t bytes = 0;
    Place place;  // these two are only in the events of --trace=nccl
    std::optional<std::uint64_t> sequence;
  };

  // Any range.
  void add(std::int64_t thread, Stretch time, std::string_view name, const Payload& payload);
  // With what a better source says of the same calls.
  void replace(std::int64_t thread, std::vector<Range> calls) { calls_[thread] = std::move(calls); }
  // Gives each kernel the group of the call that it was launched for, where that needs no guess.
  void name_groups(std::vector<Launch> launches);

 private:
  void describe(std::span<const Range> calls, const Launch& launch) const;

  std::map<std::int64_t, std::vector<Range>> calls_;  // by thread
  std::map<std::tuple<std::uint64_t, std::int64_t, std::int64_t>, Place>
      places_;  // by communicator, process and device
};

// A global id packs the machine, the process and the thread, with the thread in the low 24 bits.
constexpr std::int64_t process_of(std::int64_t global_id) { return global_id >> 24; }

}  // namespace nccl_skew
