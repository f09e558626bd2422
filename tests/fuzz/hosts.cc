// What names hosts: Slurm's topology.conf and host lists, a collector's address, and its answer to `nccl-skew health`.
#include <set>

#include "fuzz.h"
#include "memory_file.h"
#include "nccl_skew/wire/client.h"
#include "outputs/health/evidence.h"
#include "sources/slurm/slurm.h"
#include "text/host_list.h"
#include "util/error.h"

namespace {

using namespace nccl_skew;

// A list may rightly expand to a million names, which takes seconds here and shows nothing new. A range of eight digits
// or more is let through, to be refused.
bool expands_far(std::string_view text) {
  for (std::size_t dash = text.find('-'); dash != std::string_view::npos; dash = text.find('-', dash + 1)) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789", dash + 1), text.size()) - dash - 1;
    if (digits > 2 && digits < 8) return true;
  }
  return std::count(text.begin(), text.end(), '[') > 2 && std::count(text.begin(), text.end(), '-') > 3;
}

void read_as_host_list(std::string_view text) {
  const std::vector<std::string> names = expand_hosts(text);
  if (names.empty() || names.size() > 1000 || !std::all_of(names.begin(), names.end(), is_plain_name)) return;
  const std::vector<std::string> again = expand_hosts(compress_hosts(names));
  fuzz::require(std::set(names.begin(), names.end()) == std::set(again.begin(), again.end()),
                "a compressed list names the same hosts");
}

}  // namespace

FUZZ_TARGET {
  const std::uint8_t kind = input.byte() % 4;
  const std::string_view text = input.rest();
  if (kind < 2 && expands_far(text)) return;
  try {
    if (kind == 0) read_topology(fuzz::memory_file(text));
    if (kind == 1) read_as_host_list(text);
    if (kind == 2) wire::Address::parse(text);
    if (kind == 3) health::decode(text);
  } catch (const Error&) {            // NOLINT(bugprone-empty-catch): the ways to refuse
  } catch (const wire::WireError&) {  // NOLINT(bugprone-empty-catch)
  }
}
