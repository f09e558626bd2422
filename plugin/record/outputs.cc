#include "record/outputs.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <utility>

#include "record/log.h"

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

std::optional<Uplink::Settings> uplink_settings() {
  const std::string collector = environment("NCCL_SKEW_COLLECTOR");
  if (collector.empty()) return std::nullopt;
  Uplink::Settings settings;
  try {
    settings = {wire::Address::parse(collector), wire::load_key()};
  } catch (const wire::WireError& error) {
    warn_once(std::string("cannot use NCCL_SKEW_COLLECTOR (") + error.what() + "); the trace goes to a file");
    return std::nullopt;
  }
  const std::string spool = environment("NCCL_SKEW_SPOOL_MB");
  std::size_t mebibytes = 0;
  const auto [end, error] = std::from_chars(spool.data(), spool.data() + spool.size(), mebibytes);
  if (error == std::errc() && end == spool.data() + spool.size() && mebibytes >= 1 && mebibytes <= 65536) {
    settings.spool_bytes = mebibytes << 20;
  } else if (!spool.empty()) {
    warn_once("NCCL_SKEW_SPOOL_MB=" + spool.substr(0, 80) + " is not a whole number from 1 to 65536; using 16");
  }
  return settings;
}

}  // namespace

Outputs::Outputs(const std::string& directory, const trace::Process& process, std::uint64_t stream, trace::Recording&)
    : file_name_(file_name(process, stream)) {
  if (auto settings = uplink_settings()) uplink_.emplace(std::move(*settings), stream);
  if (!uplink_ || !directory.empty()) open_file(directory);
}

void Outputs::open_file(const std::string& directory) { file_.emplace(directory, file_name_); }

bool Outputs::offer(trace::Section section, std::string chunk) {
  const std::lock_guard lock(mutex_);
  const bool spooled = uplink_ && uplink_->offer(section, chunk);
  if (uplink_ && !spooled && !std::exchange(spool_overflowed_, true)) {
    warn_once(
        "the spool for the collector is full (NCCL_SKEW_SPOOL_MB); what does not fit is left out of its trace, "
        "and counted");
  }
  return (file_ && file_->offer(std::move(chunk), section != trace::Section::kOperations)) || spooled;
}

void Outputs::await_written(Nanos limit) {
  const RawTime start = raw_now();
  const bool stored = !uplink_ || uplink_->await_stored(limit);
  std::unique_lock lock(mutex_);
  if (!stored && !file_) {
    log_line("the collector at " + uplink_->destination() +
             " has not stored the end of the trace; report on its folder and this file together");
    open_file("");
    for (const Uplink::Chunk& chunk : uplink_->unstored()) file_->offer(*chunk.bytes, true);
  } else {
    limit = std::max<Nanos>(limit - (raw_now() - start), limit / 10);
  }
  TraceFile* file = file_ ? &*file_ : nullptr;
  lock.unlock();
  if (file != nullptr) file->await_written(limit);
}

bool Outputs::failed() const {
  const std::lock_guard lock(mutex_);
  return file_ ? file_->failed() : spool_overflowed_;
}

}  // namespace nccl_skew::plugin
