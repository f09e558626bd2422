#include "record_reader.h"

#include <utility>

#include "text/format.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kMaxOpen = 1 << 16;  // the plugin's limit, and as many again that were abandoned

Series series_of(const Call& call) {
  return {call.communicator, call.function, is_message(call.function) ? call.peer : -1};
}

void add_note(std::set<std::string>& notes, const std::string& text) {
  constexpr std::size_t kMaxNotes = 32;
  notes.insert(text);
  if (notes.size() > kMaxNotes) notes.erase(std::prev(notes.end()));
}

Telemetry telemetry_of(Index process, const Stream& stream, trace::Record record) {
  Telemetry item{process, stream.host, {}, std::move(record)};
  for (const auto& [gpu, rank] : stream.ranks) {
    constexpr std::uint32_t kMaxGpus = 4096;
    if (gpu >= kMaxGpus) break;
    item.ranks.resize(gpu, kNobody);
    item.ranks.push_back(rank);
  }
  return item;
}

}  // namespace

RecordReader::RecordReader(const Job& job, std::vector<Stream> streams) : job_(job) {
  for (Stream& stream : streams) {
    by_pid_[{stream.host, stream.pid}] = static_cast<Index>(processes_.size());
    Process& process = processes_.emplace_back();
    process.number = job.ranks[stream.ranks.begin()->second].process;
    join(process, std::exchange(stream.memberships, {}));
    process.stream = std::move(stream);
  }
}

// Those that are forming come last, and have no state to keep.
void RecordReader::join(Process& process, const std::map<std::uint32_t, Membership>& memberships) {
  for (const std::uint64_t known : std::exchange(process.communicators, {}).keys()) {
    if (known < Identity::kFormingIndex) process.communicators.add(known);
  }
  process.members.resize(process.communicators.size());
  for (const auto& [communicator, membership] : memberships) {
    if (process.communicators.add(communicator).second) process.members.push_back({membership});
  }
}

void RecordReader::regroup(const std::vector<Stream>& streams) {
  for (std::size_t i = 0; i < streams.size(); ++i) join(processes_[i], streams[i].memberships);
}

void RecordReader::prefetch(Index process) const {
  prefetch_bytes(&processes_[process], sizeof(Process));
  nccl_skew::prefetch(processes_[process].members);
  for (const Member& member : processes_[process].members)
    prefetch_bytes(member.finished.data(), member.finished.empty() ? 0 : 1);
}

// With PXN one process carries another's transfers.
Index RecordReader::owner_of(Index process, std::int64_t owner_pid) const {
  if (owner_pid == 0) return process;
  return value_at(by_pid_, std::pair(stream(process).host, owner_pid)).value_or(kNobody);
}

void RecordReader::take(Index process, trace::Record& record, Intake& intake, Evidence& evidence) {
  const Stream& own = stream(process);
  if (const auto* operation = std::get_if<trace::Operation>(&record)) {
    take(processes_[process], *operation, intake);
  } else if (const auto* transfer = std::get_if<trace::Transfer>(&record)) {
    const Index owner = owner_of(process, transfer->owner_pid);
    owner != kNobody ? intake.take(processes_[owner].number, *transfer) : void(++skipped_[Skip::kTransfers]);
  } else if (const auto* tally = std::get_if<trace::Tally>(&record)) {
    take(processes_[process], *tally, intake);
  } else if (const auto* timer = std::get_if<trace::TimerSample>(&record)) {
    if (const auto rank = own.ranks.find(timer->gpu); rank != own.ranks.end()) {
      auto& samples = evidence.timers[rank->second];
      if (samples.size() == samples.capacity()) samples.reserve(samples.size() + samples.size() / 4 + 16);
      samples.push_back(*timer);
    }
  } else if (const auto* clock = std::get_if<trace::ClockSample>(&record)) {
    evidence.clocks[own.host].push_back(*clock);
    note_utc(own.host, *clock);
  } else if (auto* status = std::get_if<trace::SyncStatus>(&record)) {
    evidence.statuses[own.host].push_back(std::move(*status));
  } else if (const auto* heartbeat = std::get_if<trace::Heartbeat>(&record)) {
    take(processes_[process], *heartbeat);
  } else if (const auto* stalled = std::get_if<trace::StalledTransfer>(&record)) {
    take(process, *stalled);
  } else if (const auto* end = std::get_if<trace::CommunicatorEnd>(&record)) {
    const Index place = processes_[process].communicators.find(end->communicator);
    if (place != kNobody) processes_[process].members[place].ended = end->at;
  } else if (const auto* note = std::get_if<trace::Note>(&record)) {
    add_note(notes_, note->text);
  } else {
    if (std::holds_alternative<trace::StreamGap>(record)) processes_[process].broken = true;
    evidence.telemetry.push_back(telemetry_of(processes_[process].number, own, std::move(record)));
  }
}

void RecordReader::take(Process& process, const trace::Heartbeat& heartbeat) {
  if (std::exchange(process.broken, false) || heartbeat.dropped_operations > process.heartbeat.dropped_operations)
    process.complete_from = heartbeat.at;
  process.heartbeat = heartbeat;
  if (!process.first_heartbeat) process.first_heartbeat = heartbeat.at;
}

void RecordReader::skip(Index process) {
  Process& own = processes_[process];
  own.open.clear();
  own.broken = own.newest > 0 || own.first_heartbeat;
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
  const Index place = process.communicators.find(record.communicator);
  process.newest = std::max(process.newest, record.serial);
  process.has_first = process.has_first || record.serial == 1;
  if (place == kNobody) {
    if ((record.flags & trace::Operation::kOpen) == 0) ++skipped_[Skip::kOperations];
    return;
  }
  Member& member = process.members[place];
  Call call{.rank = member.membership.rank,
            .communicator = member.membership.communicator,
            .position = member.membership.position,
            .peer = record.peer,
            .function = record.function,
            .algorithm = record.algorithm,
            .protocol = record.protocol,
            .flags = record.flags,
            .stream = static_cast<std::uint16_t>(record.cuda_stream),
            .sequence = record.sequence,
            .serial = record.serial,
            .batch = record.batch,
            .bytes = record.bytes,
            .launched = record.launched,
            .called = record.called,
            .enqueued = record.enqueued,
            .seen = record.seen,
            .weight = record.weight};
  member.stamps.read(record, job_.ranks[call.rank].nccl_version, call);
  const bool running = (record.flags & trace::Operation::kOpen) != 0;
  if (!running) intake.take(call);
  if (running || (record.flags & trace::Operation::kAbandoned) != 0) {
    if (process.open.size() >= kMaxOpen) {
      process.open.erase(process.open.begin());
      ++skipped_[Skip::kOverLimit];
    }
    Open& open = process.open[record.serial];
    open.call = call;
    open.member = place;
    open.started = !record.channels.empty();
    open.handed_on = !running;
    if (!running) open.abandoned = std::max(process.heartbeat.at, record.seen);
    return;
  }
  if (!process.open.empty()) process.open.erase(record.serial);
  member.progressed = std::max(member.progressed, record.seen);
  if (record.sequence > 0) member.longest = std::max(member.longest, record.seen - record.enqueued);
  if (!record.channels.empty()) member.last_kernel = std::max(member.last_kernel, record.batch);
  const Series series = series_of(call);
  if (member.finished.empty() || member.finished[member.latest].first != series) {
    const auto [own, fresh] =
        member.series.add(static_cast<std::uint64_t>(std::get<2>(series)) << 8 | static_cast<unsigned>(call.function));
    if (fresh) member.finished.emplace_back(series, Notable{});
    member.latest = own;
  }
  auto& [last, longest] = member.finished[member.latest].second;
  const Finished done{record.sequence, record.bytes, {record.enqueued.ns, record.seen.ns}};
  if (record.sequence >= last.sequence) last = done;
  if (record.seen - record.enqueued >= wrapping_sub(longest.time.end, longest.time.begin)) longest = done;
}

void RecordReader::take(Process& process, const trace::Tally& tally, Intake& intake) {
  constexpr std::uint64_t kMostCalls = std::uint64_t{1} << 32;
  constexpr std::uint64_t kMostSequence = std::uint64_t{1} << 48;
  const Index place = process.communicators.find(tally.communicator);
  process.newest = std::max(process.newest, tally.serial);
  process.newest_unstamped = std::max(process.newest_unstamped, tally.serial);
  if (place == kNobody || is_message(tally.function) || tally.calls > kMostCalls || tally.sequence > kMostSequence) {
    ++skipped_[Skip::kOperations];
    return;
  }
  Member& member = process.members[place];
  member.unstamped[tally.function] = tally;
  member.progressed = std::max(member.progressed, tally.end);
  const Membership& own = member.membership;
  if (tally.calls > 0) intake.take(UnstampedCalls{own.rank, own.communicator, own.position, tally});
}

void RecordReader::open_unstamped(Process& process, const trace::StalledTransfer& transfer) {
  const Index place = process.communicators.find(transfer.communicator);
  if (place == kNobody || process.open.size() >= kMaxOpen) return;
  const Membership& own = process.members[place].membership;
  const Call call{.rank = own.rank,
                  .communicator = own.communicator,
                  .function = transfer.function,
                  .sequence = transfer.sequence,
                  .batch = transfer.operation,
                  .seen = transfer.called};
  process.open.try_emplace(transfer.operation, Open{call, place, true, true, true});
}

void RecordReader::take(Index process, const trace::StalledTransfer& transfer) {
  constexpr std::size_t kMaxTransfers = 4096;  // of one operation
  const Index owner = owner_of(process, transfer.owner_pid);
  if (owner == kNobody) return;
  if (transfer.called) open_unstamped(processes_[owner], transfer);
  const auto open = processes_[owner].open.find(transfer.operation);
  if (open == processes_[owner].open.end()) return;
  auto& transfers = open->second.transfers;
  std::erase_if(transfers, [&](const trace::StalledTransfer& t) {
    return t.peer == transfer.peer && t.channel == transfer.channel && t.send == transfer.send;
  });
  if (!transfer.over && transfers.size() < kMaxTransfers) transfers.push_back(transfer);
  if (transfers.empty() && open->second.between_bursts) processes_[owner].open.erase(open);
}

void RecordReader::end(Index process, Intake& intake, const std::string& damage) {
  processes_[process].damage = damage;
  for (auto& [serial, open] : processes_[process].open) {
    if (!std::exchange(open.handed_on, true)) intake.take(open.call);
  }
  for (const auto& [gpu, rank] : processes_[process].stream.ranks) intake.end(rank);
}

// How one process's trace ends.
struct RecordReader::Ending {
  Index process = 0;
  trace::Heartbeat heartbeat;
  std::string damage;
  std::map<Index, RankStatus> statuses;  // by rank
};

RecordReader::Ending RecordReader::ending_of(const Process& process, RawTime origin, bool with_messages) {
  const auto time = [&](RawTime raw) { return to_nanos(as_real(raw - origin)); };
  Ending ending{process.number, process.heartbeat, process.damage};
  std::map<Index, RawTime> progressed;
  for (const Member& member : process.members) {
    const Index rank = member.membership.rank;
    RankStatus& status = ending.statuses[rank];
    if (process.heartbeat.at) {
      status.first_heard = time(process.first_heartbeat);
      status.heard = time(process.heartbeat.at);
    }
    status.closed = process.heartbeat.closed;
    const RawTime last = progressed[rank] = std::max(progressed[rank], member.progressed);
    status.progressed = last ? time(last) : 0;
    status.longest = std::max(status.longest, member.longest);
    if (member.ended) status.ended[member.membership.communicator] = time(member.ended);
    if (!process.broken && process.newest >= process.heartbeat.operations) {
      const bool from_start = process.has_first || process.newest == 0;
      const RawTime from = process.complete_from || from_start ? process.complete_from : process.first_heartbeat;
      status.complete_from = from ? time(from) : kMinTime;
    }
    status.ends_unstamped = process.newest_unstamped > 0 && process.newest_unstamped == process.newest;
    for (const auto& [function, tally] : member.unstamped)
      status.unstamped[{member.membership.communicator, function, -1}] = {tally.sequence + tally.calls - 1,
                                                                          time(tally.end)};
    constexpr std::size_t kFewSeries = 16;
    for (auto [series, notable] : member.finished) {
      if (!with_messages && member.finished.size() > kFewSeries && is_message(std::get<Function>(series))) continue;
      for (Stretch* raw : {&notable.last.time, &notable.longest.time}) *raw = {time({raw->begin}), time({raw->end})};
      status.finished.emplace(series, notable);
    }
    if (const Membership& own = member.membership; own.waits_since) {
      status.unfinished.push_back({.series = {own.communicator, Function::kUnknown, -1},
                                   .started = true,
                                   .since = time(own.waits_since),
                                   .abandoned = only_if(bool(own.gave_up), time(own.gave_up))});
    }
  }
  for (const auto& [serial, open] : process.open) {
    const Call& call = open.call;
    // A communicator's kernels run in order, so it has ended if a later one has, and only its stamps are lost.
    if (process.members[open.member].last_kernel > call.batch) continue;
    ending.statuses[call.rank].unfinished.push_back(
        {series_of(call), call.sequence, only_if(!open.between_bursts, call.bytes), call.peer, open.started,
         time(std::max(call.seen, call.enqueued)),
         open.abandoned ? std::optional(time(std::max(open.abandoned, process.members[open.member].ended)))
                        : std::nullopt,
         open.transfers});
    ending.statuses[call.rank].unfinished.back().inferred = open.between_bursts;
  }
  return ending;
}

Losses RecordReader::losses(const std::vector<RawTime>& origins, Workers& workers) const {
  const bool any_open = workers.any(std::ranges::any_of(processes_, [](const Process& p) { return !p.open.empty(); }));
  std::vector<Ending> endings;
  for (const Process& process : processes_)
    endings.push_back(ending_of(process, origins[process.stream.host], any_open));
  endings = workers.to_leader(std::move(endings));
  std::ranges::sort(endings, {}, &Ending::process);
  std::set<std::string> notes;
  for (const std::string& note : workers.to_leader<std::string>({notes_.begin(), notes_.end()})) add_note(notes, note);

  Losses losses{.warnings = {notes.begin(), notes.end()}, .utc = workers.to_leader(utc_)};
  for (const Skipped& skipped : workers.to_leader(std::vector{skipped_})) losses.skipped += skipped;
  if (!workers.leads()) return losses;
  losses.statuses.resize(job_.ranks.size());
  std::vector<Index> cut;
  for (auto& [process, heartbeat, damage, statuses] : endings) {
    losses.dropped_records += heartbeat.dropped_operations + heartbeat.dropped_events;
    losses.hidden_broadcasts = std::max(losses.hidden_broadcasts, heartbeat.hidden_broadcasts);
    if (!damage.empty()) losses.warnings.push_back(damage);
    for (auto& [rank, status] : statuses) {
      losses.statuses[rank] = std::move(status);
      if (damage.empty() && !heartbeat.closed) cut.push_back(rank);
    }
  }
  if (!cut.empty()) {
    losses.warnings.push_back(
        fmt::format("the trace of {} is cut short: the process is still running, was killed, or lost its disk",
                    describe_ranks(job_, cut)));
  }
  if (losses.hidden_broadcasts > 0)
    losses.warnings.push_back(
        fmt::format("NCCL did not report {}", format_count(losses.hidden_broadcasts, "broadcast")));
  return losses;
}

}  // namespace nccl_skew
