// Any bytes as a Flight Recorder dump.
#include "diagnose/hang/hang.h"
#include "memory_file.h"
#include "sources/flight_recorder/flight_recorder.h"
#include "util/error.h"

FUZZ_TARGET {
  using namespace nccl_skew;
  std::vector<std::string> problems;
  try {
    const auto source = open_flight_recorder({{fuzz::memory_file(input.rest()), FileKind::kFlightRecorder}}, problems);
    fuzz::require((source != nullptr) == problems.empty(), "a dump is read, or its problem is named");
    if (source) find_hangs_in_snapshot(source->job(), {}, source->losses().statuses);
  } catch (const Error& error) {
    fuzz::require(*error.what() != '\0', "a refusal has a reason");
  }
}
