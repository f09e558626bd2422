#include "read/record_reader.h"

#include <fmt/core.h>

#include <utility>

#include "model/format.h"

namespace nccl_skew {
namespace {

Series series_of(const Visit& visit) {
  return {visit.communicator, visit.function, is_message(visit.function) ? visit.peer : -1};
}

Aside aside_of(Index process, const Stream& stream, trace::Record record) {
  Aside aside{process, stream.host, {}, std::move(record)};
  for (const auto& [gpu, rank] : stream.ranks) {
    constexpr std::uint32_t kMaxGpus = 4096;
    if (gpu >= kMaxGpus) break;
    aside.ranks.resize(gpu, kNobody);
    aside.ranks.push_back(rank);
  }
  return aside;
}

}  // namespace

RecordReader::RecordReader(const Job& job, std::vector<Stream> streams) : job_(job), progress_(job.ranks.size()) {
  for (Stream& stream : streams) {
    by_pid_[{stream.host, stream.pid}] = static_cast<Index>(processes_.size());
    processes_.push_back({std::move(stream)});
  }
}

// With PXN one process carries another's transfers.
Index RecordReader::owner_of(Index process, std::int64_t owner_pid) const {
  if (owner_pid == 0) return process;
  const auto owner = by_pid_.find({stream(process).host, owner_pid});
  return owner != by_pid_.end() ? owner->second : kNobody;
}

void RecordReader::take(Index process, trace::Record& record, Intake& intake, Evidence& evidence) {
  const Stream& own = stream(process);
  if (const auto* operation = std::get_if<trace::Operation>(&record)) {
    take(processes_[process], *operation, intake);
  } else if (auto* transfer = std::get_if<trace::Transfer>(&record)) {
    const Index owner = owner_of(process, transfer->owner_pid);
    if (owner != kNobody) intake.take(owner, std::move(*transfer));
  } else if (const auto* timer = std::get_if<trace::TimerSample>(&record)) {
    if (own.ranks.contains(timer->gpu)) evidence.timers[own.ranks.at(timer->gpu)].push_back(*timer);
  } else if (const auto* clock = std::get_if<trace::ClockSample>(&record)) {
    evidence.clocks[own.host].push_back(*clock);
    note_utc(own.host, *clock);
  } else if (auto* status = std::get_if<trace::SyncStatus>(&record)) {
    evidence.statuses[own.host].push_back(std::move(*status));
  } else if (const auto* heartbeat = std::get_if<trace::Heartbeat>(&record)) {
    processes_[process].heartbeat = *heartbeat;
    if (!processes_[process].first_heartbeat) processes_[process].first_heartbeat = heartbeat->at;
  } else if (const auto* stalled = std::get_if<trace::StalledTransfer>(&record)) {
    take(process, *stalled);
  } else if (const auto* note = std::get_if<trace::Note>(&record)) {
    constexpr std::size_t kMaxNotes = 32;
    if (notes_.size() < kMaxNotes) notes_.insert(note->text);
  } else {
    evidence.asides.push_back(aside_of(process, own, std::move(record)));
  }
}

// The raw clock drifts from UTC by seconds a day, which is too much for matching a log.
void RecordReader::note_utc(Index host, const trace::ClockSample& sample) {
  constexpr Nanos kSpacing = 600 * kSecond;
  constexpr std::size_t kMaxMarks = 1 << 16;
  if (host != 0 || sample.source != trace::ClockSource::kSystem || utc_.size() >= kMaxMarks) return;
  const Nanos time = to_nanos(as_real(sample.before - job_.hosts[host].origin));
  if (utc_.empty() || time - utc_.back().time >= kSpacing) utc_.push_back({time, sample.value});
}

void RecordReader::take(Process& process, const trace::Operation& record, Intake& intake) {
  const auto found = process.stream.memberships.find(record.communicator);
  if (found == process.stream.memberships.end()) return;
  const Membership& member = found->second;
  Visit visit{.rank = member.rank,
              .communicator = member.communicator,
              .position = member.position,
              .peer = record.peer,
              .function = record.function,
              .algorithm = record.algorithm,
              .protocol = record.protocol,
              .flags = record.flags,
              .sequence = record.sequence,
              .serial = record.serial,
              .batch = record.batch,
              .bytes = record.bytes,
              .called = record.called,
              .launched = record.launched,
              .enqueued = record.enqueued,
              .seen = record.seen};
  process.stamps.read(record, job_.ranks[member.rank].nccl_version, visit);
  const bool running = (record.flags & trace::Operation::kOpen) != 0;
  if (!running) intake.take(visit);
  if (running || (record.flags & trace::Operation::kAbandoned) != 0) {
    constexpr std::size_t kMaxOpen = 1 << 16;  // the plugin's limit, and as many again that were abandoned
    if (process.open.size() >= kMaxOpen) process.open.erase(process.open.begin());
    Open& open = process.open[record.serial];
    open.visit = visit;
    open.started = !record.channels.empty();
    open.handed_on = !running;
    if (!running) open.abandoned = std::max(process.heartbeat.at, record.seen);
    return;
  }
  process.open.erase(record.serial);
  Progress& progress = progress_[member.rank];
  progress.last = std::max(progress.last, record.seen);
  if (record.sequence > 0) progress.longest = std::max(progress.longest, record.seen - record.enqueued);
  if (!record.channels.empty()) {
    std::uint64_t& kernel = progress.last_kernel[visit.communicator];
    kernel = std::max(kernel, record.batch);
  }
  Finished& last = progress.finished[series_of(visit)];
  if (record.sequence >= last.sequence) last = {record.sequence, record.bytes};
}

void RecordReader::take(Index process, const trace::StalledTransfer& transfer) {
  constexpr std::size_t kMaxTransfers = 4096;  // of one operation
  const Index owner = owner_of(process, transfer.owner_pid);
  if (owner == kNobody) return;
  const auto open = processes_[owner].open.find(transfer.operation);
  if (open == processes_[owner].open.end()) return;
  auto& transfers = open->second.transfers;
  std::erase_if(transfers, [&](const trace::StalledTransfer& t) {
    return t.peer == transfer.peer && t.channel == transfer.channel && t.send == transfer.send;
  });
  if (!transfer.over && transfers.size() < kMaxTransfers) transfers.push_back(transfer);
}

void RecordReader::end(Index process, Intake& intake, const std::string& damage) {
  processes_[process].damage = damage;
  for (auto& [serial, open] : processes_[process].open) {
    if (!std::exchange(open.handed_on, true)) intake.take(open.visit);
  }
}

std::vector<Standing> RecordReader::standings(const std::vector<RawTime>& origins) const {
  std::vector<Standing> all(job_.ranks.size());
  const bool any_open =
      std::any_of(processes_.begin(), processes_.end(), [](const Process& p) { return !p.open.empty(); });
  for (const Process& process : processes_) {
    const auto time = [&](RawTime raw) { return to_nanos(as_real(raw - origins[process.stream.host])); };
    for (const auto& [gpu, rank] : process.stream.ranks) {
      const Progress& progress = progress_[rank];
      Standing& standing = all[rank];
      if (process.heartbeat.at) {
        standing.first_heard = time(process.first_heartbeat);
        standing.heard = time(process.heartbeat.at);
      }
      standing.closed = process.heartbeat.closed;
      standing.progressed = progress.last ? time(progress.last) : 0;
      standing.longest = progress.longest;
      if (any_open) standing.finished.insert(progress.finished.begin(), progress.finished.end());
    }
    for (const auto& [serial, open] : process.open) {
      const Visit& visit = open.visit;
      // A communicator's kernels run in order, so it has ended if a later one has, and only its stamps are lost.
      const auto& kernels = progress_[visit.rank].last_kernel;
      if (const auto last = kernels.find(visit.communicator); last != kernels.end() && last->second > visit.batch)
        continue;
      all[visit.rank].unfinished.push_back({series_of(visit), visit.sequence, visit.bytes, visit.peer, open.started,
                                            time(std::max(visit.seen, visit.enqueued)),
                                            open.abandoned ? std::optional(time(open.abandoned)) : std::nullopt,
                                            open.transfers});
    }
  }
  return all;
}

Losses RecordReader::losses(const std::vector<RawTime>& origins) const {
  Losses losses{.warnings = {notes_.begin(), notes_.end()}, .standings = standings(origins), .utc = utc_};
  std::vector<Index> cut;
  std::uint64_t hidden_broadcasts = 0;
  for (const Process& process : processes_) {
    losses.dropped_records += process.heartbeat.dropped_operations + process.heartbeat.dropped_events;
    hidden_broadcasts = std::max(hidden_broadcasts, process.heartbeat.hidden_broadcasts);
    if (!process.damage.empty()) {
      losses.warnings.push_back(process.damage);
    } else if (!process.heartbeat.closed) {
      for (const auto& [gpu, rank] : process.stream.ranks) cut.push_back(rank);
    }
  }
  if (!cut.empty()) {
    losses.warnings.push_back(
        fmt::format("the trace of {} is cut short: the process is still running, was killed, or lost its disk",
                    describe_ranks(job_, cut)));
  }
  if (hidden_broadcasts > 0)
    losses.warnings.push_back(fmt::format("NCCL did not report {}", format_count(hidden_broadcasts, "broadcast")));
  return losses;
}

}  // namespace nccl_skew
