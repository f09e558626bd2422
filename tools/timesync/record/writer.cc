#include <cstdio>

#include "nccl_skew/wire/keys.h"
#include "record.h"
#include "util/error.h"

namespace nccl_skew::timesync {

namespace {

wire::PrivateSecret secret_of(const HostRecord& record, const char* ending = "") {
  return wire::PrivateSecret("time-key-" + record.host() + ending);
}

}  // namespace

RecordWriter::RecordWriter(HostRecord record, Nanos kept)
    : record_(std::move(record)),
      lock_(record_.lock()),
      kept_(kept),
      key_(secret_of(record_).read_or_make()),
      entry_{.host = record_.host(), .place = {system_now().ns / kSecond, 0}} {
  if (!record_.is_enrolled()) record_.enrol(key_.public_key());
  const std::optional<std::string> line = record_.resume();
  if (!line) return;
  try {
    const Entry last = read_entry(*line);
    entry_ = {.host = entry_.host,
              .place = {last.place.chain, last.place.number + 1},
              .previous = hash_of_line(*line),
              .kept_from = last.kept_from};
  } catch (const Error&) {
    // The damage stays for `audit` to report, and the watching goes on in a new chain.
    ++entry_.place.chain;
  }
}

void RecordWriter::add(const Reading& reading, bool urgent) {
  constexpr std::size_t kReadingsInAnEntry = 5;
  entry_.readings.push_back(last_ = reading);
  if (urgent || entry_.readings.size() >= kReadingsInAnEntry) seal();
}

void RecordWriter::close() {
  if (!last_.at_ns) return;
  if (entry_.readings.empty()) entry_.readings.push_back(last_);
  entry_.closed = true;
  seal();
}

// If the disk fails, these readings are lost, and the chain stays whole.
void RecordWriter::seal() {
  constexpr std::int64_t kEntriesBetweenPrunings = 100;
  if (entry_.place.number % kEntriesBetweenPrunings == 0) {
    const Place kept = record_.prune(system_now() - kept_, entry_.place);
    if (kept.chain == entry_.place.chain) entry_.kept_from = kept.number;
  }
  const std::string line = write_entry(entry_, key_);
  entry_.readings.clear();
  record_.append(entry_.place, line, true);
  entry_.previous = hash_of_line(line);
  ++entry_.place.number;
}

// After a crash in between, doing it again finishes it.
void RecordWriter::rotate_key() {
  const wire::PrivateSecret next = secret_of(record_, ".next");
  const SigningKey fresh(next.read_or_make());
  if (!record_.keyring(rotation_line(record_.host(), key_, fresh, system_now())).knows(fresh.public_key()))
    throw Error(record_.keys_path() + ": the old key is not enrolled, so it cannot vouch for a new one");
  if (std::rename(next.path().c_str(), secret_of(record_).path().c_str()) != 0)
    throw Error(next.path() + ": " + error_text(errno));
  key_ = fresh;
}

}  // namespace nccl_skew::timesync
