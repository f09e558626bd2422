// Switch telemetry in gnmic's formats.
#include <algorithm>

#include "fuzz.h"
#include "sources/telemetry/gnmic.h"

using namespace nccl_skew;

FUZZ_TARGET {
  Samples samples;
  GnmicReader reader(samples);
  for (std::string_view text = input.rest(); !text.empty();) {
    const std::string_view line = text.substr(0, text.find('\n'));
    reader.take_line(line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  reader.finish();
  for (const auto& [source, error] : clock_errors_by_order(reader.take_arrivals()))
    samples.set_clock_error(source, error);
  for (const auto& [name, ports] : samples.digest().switches) {
    for (const auto& [interface, port] : ports) {
      for (const Counter& counter : port.counters)
        fuzz::require(std::ranges::all_of(counter.spans,
                                          [](const Counter::Span& s) { return s.end - s.begin > 0 && s.value >= 0; }),
                      "a span has a length, and no count falls");
    }
  }
}
