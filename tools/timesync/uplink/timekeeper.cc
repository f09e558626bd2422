#include <sstream>

#include "text/format.h"
#include "uplink.h"
#include "util/error.h"

namespace nccl_skew::timesync {

Timekeeper::Timekeeper(std::string root, const Policy& policy, Nanos kept, std::function<void(std::string)> log)
    : root_(std::move(root)), kept_(kept), log_(std::move(log)), attestor_(policy) {}

Place Timekeeper::next_of(const HostRecord& record) {
  if (const auto known = next_.find(record.host()); known != next_.end()) return known->second;
  const std::optional<std::string> line = record.resume();
  if (!line) return {};
  const Place last = read_entry(*line).place;
  return next_[record.host()] = {last.chain, last.number + 1};
}

// The host has it on its disk, and sends it again if a power cut takes it from this one.
void Timekeeper::take(const HostRecord& record, const Entry& entry, const std::string& line) {
  constexpr std::int64_t kEntriesBetweenPrunings = 720;
  if (entry.place < next_of(record)) return;
  record.append(entry.place, line, false);
  next_[record.host()] = {entry.place.chain, entry.place.number + 1};
  if (entry.place.number % kEntriesBetweenPrunings == 0)
    record.prune(system_now() - kept_, {entry.place.chain, entry.kept_from});
  for (const Reading& reading : entry.readings) {
    if (!attestor_.observe(record.host(), reading)) continue;
    for (std::string& news : announcer_.news(attestor_, record.host())) log_(std::move(news));
  }
}

std::string Timekeeper::answer(std::string_view question) {
  constexpr std::size_t kMostHosts = 1 << 16;
  constexpr std::size_t kLongestQuestion = 256 << 10;
  if (question.size() > kLongestQuestion) throw wire::WireError("it sent more than 256 KiB of its record at once");
  const std::lock_guard lock(mutex_);
  std::istringstream lines{std::string(question.substr(kRecordQuestion.size()))};
  std::string host;
  std::getline(lines, host);
  std::string rotations;
  std::vector<std::pair<Entry, std::string>> entries;
  std::optional<HostRecord> record;
  try {
    record.emplace(root_, host);
    for (std::string line; std::getline(lines, line);)
      line.starts_with("rotate ") ? void(rotations += line + "\n") : void(entries.emplace_back(read_entry(line), line));
  } catch (const Error& error) {
    throw wire::WireError(fmt::format("its record of the time is refused: {}", error.what()));
  }
  if (!entries.empty() && !record->is_enrolled() && entries.front().first.host == host && next_.size() < kMostHosts) {
    record->enrol(entries.front().first.key);
    log_(fmt::format("host {}: enrolled its key {}", host, entries.front().first.key));
  }
  const Keyring keys = record->keyring(rotations);
  for (const auto& [entry, line] : entries) {
    if (const std::string objection = keys.objection_to(entry); !objection.empty())
      throw wire::WireError(fmt::format("the record of {} is refused: {}", host, objection));
    take(*record, entry, line);
  }
  const Place next = next_of(*record);
  return fmt::format("{} {}", next.chain, next.number);
}

}  // namespace nccl_skew::timesync
