#include "output/outputs.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <utility>

#include "nccl_skew/number.h"
#include "nccl_skew/wire/keys.h"
#include "process/log.h"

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
    settings = {wire::Address::parse(collector), wire::given_key()};
  } catch (const wire::WireError& error) {
    warn_once(std::string("cannot use NCCL_SKEW_COLLECTOR (") + error.what() + "); the trace goes to a file");
    return std::nullopt;
  }
  // Moves come with the collector's receipts.
  if (environment("NCCL_SKEW_REBIND") == "1") settings.sync_interval = 0;
  const std::string spool = environment("NCCL_SKEW_SPOOL_MB");
  const std::size_t mebibytes = parse_number<std::size_t>(spool).value_or(0);
  if (mebibytes >= 1 && mebibytes <= 65536) {
    settings.spool_bytes = mebibytes << 20;
  } else if (!spool.empty()) {
    warn_once("NCCL_SKEW_SPOOL_MB=" + spool.substr(0, 80) + " is not a whole number from 1 to 65536; using 16");
  }
  return settings;
}

}  // namespace

Outputs::Outputs(std::string directory, const trace::Process& process, std::uint64_t stream)
    : directory_(std::move(directory)), file_name_(file_name(process, stream)) {
  if (auto settings = uplink_settings()) uplink_.emplace(std::move(*settings), stream);
}

void Outputs::start() {
  const std::lock_guard lock(mutex_);
  if (uplink_ && !uplink_->start()) uplink_.reset();
  if (!uplink_ || !directory_.empty()) open_file(directory_);
}

void Outputs::open_file(const std::string& directory) { file_.emplace().start(directory, file_name_); }

bool Outputs::offer(trace::Section section, std::string chunk) {
  chunk.shrink_to_fit();
  const auto shared = std::make_shared<const std::string>(std::move(chunk));
  std::unique_lock lock(mutex_);
  const bool spooled = uplink_ && uplink_->offer(section, shared);
  const bool filed = file_ && file_->offer(shared, section != trace::Section::kOperations);
  const bool overflows = uplink_ && !spooled && !std::exchange(spool_overflowed_, true);
  lock.unlock();
  if (overflows) {
    warn_once(
        "the spool for the collector is full (NCCL_SKEW_SPOOL_MB); what does not fit is left out of its trace, "
        "and counted");
  }
  return filed || spooled;
}

void Outputs::await_written(RawTime rescue, RawTime deadline) {
  const bool stored = !uplink_ || uplink_->await_stored(rescue);
  std::unique_lock lock(mutex_);
  const bool rescuing = !stored && !file_;
  if (rescuing) {
    open_file("");
    for (const Uplink::Chunk& chunk : uplink_->unstored()) file_->adopt(chunk.bytes);
  }
  TraceFile* file = file_ ? &*file_ : nullptr;
  lock.unlock();
  if (rescuing) {
    log_line("the collector at " + uplink_->destination() +
             " has not stored the end of the trace; report on its folder and this process's file together");
  }
  const std::size_t left = file != nullptr ? file->await_written(deadline) : 0;
  if (left > 0 && !left_behind_.exchange(true))
    log_line("the disk has not taken the trace's last " + std::to_string(left) +
             " chunks; they are lost if the process ends now");
}

bool Outputs::failed() const {
  const std::lock_guard lock(mutex_);
  return file_ ? file_->failed() : spool_overflowed_;
}

}  // namespace nccl_skew::plugin
