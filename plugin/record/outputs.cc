#include "record/outputs.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace nccl_skew::plugin {
namespace {

std::string file_name(const trace::Process& process, std::uint64_t stream) {
  std::string host = process.host.substr(0, 64);
  std::replace_if(
      host.begin(), host.end(), [](unsigned char c) { return c > 127 || (std::isalnum(c) == 0 && c != '-'); }, '_');
  char tail[64];
  std::snprintf(tail, sizeof tail, ".%" PRId64 ".%016" PRIx64 ".skew", process.pid, stream);
  return host + tail;
}

}  // namespace

Outputs::Outputs(const std::string& directory, const trace::Process& process, std::uint64_t stream, trace::Recording&)
    : file_(directory, file_name(process, stream)) {}

bool Outputs::offer(trace::Section section, std::string chunk) {
  return file_.offer(std::move(chunk), section != trace::Section::kOperations);
}

}  // namespace nccl_skew::plugin
