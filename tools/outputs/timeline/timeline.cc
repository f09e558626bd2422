#include "timeline.h"

#include "outputs/words/words.h"
#include "text/format.h"

namespace nccl_skew::exporting {
namespace {

constexpr std::uint32_t kFindingsProcess = 1;
constexpr std::size_t kLongestName = 100;

// The sampled messages of one operation from one rank to another.
struct Sending {
  Stretch span;
  const Wire* slowest = nullptr;
  std::int64_t messages = 0;

  void add(const Wire& wire) {
    const Stretch own{wire.begin, wire.end};
    span = messages++ == 0 ? own : span.with(own);
    if (slowest == nullptr || wire.end - wire.begin > slowest->end - slowest->begin) slowest = &wire;
  }
};

}  // namespace

Timeline::Timeline(const Job& job, const Cut& cut, std::function<Nanos(Nanos)> place, Viewer& viewer)
    : job_(job), cut_(cut), place_(std::move(place)), viewer_(viewer) {
  std::vector<std::uint32_t> taken(job.hosts.size());
  for (const Rank& rank : job.ranks) seats_.push_back(++taken[rank.host]);
}

std::uint32_t Timeline::process_of(Index host) {
  const std::uint32_t process = kFindingsProcess + 1 + host;
  if (named_processes_.insert(process).second)
    viewer_.name_process(process, clipped(job_.hosts[host].name, kLongestName));
  return process;
}

Row Timeline::row_of(Index rank, Track track, std::uint32_t lane) {
  const Row row{process_of(job_.ranks[rank].host), seats_[rank] * kSlots + track.first_slot + lane};
  if (!busy_until_.emplace(row, kMinTime).second) return row;
  const std::string name =
      fmt::format("rank {}{}{}", job_.ranks[rank].number, track.suffix, lane > 0 ? fmt::format(" ({})", lane + 1) : "");
  track.first_slot == kSkew.first_slot ? viewer_.name_counter(row, name) : viewer_.name_row(row, name);
  return row;
}

std::optional<Row> Timeline::find_lane(Index rank, Track track, std::uint32_t lanes, Stretch span) {
  for (std::uint32_t lane = 0; lane < lanes; ++lane) {
    const Row row = row_of(rank, track, lane);
    if (Nanos& until = busy_until_[row]; until <= span.begin) {
      until = span.end;
      return row;
    }
  }
  return std::nullopt;
}

void Timeline::widen(Nanos time) { span_ = span_ ? span_->with({time, time}) : Stretch{time, time}; }

void Timeline::push(Row row, Nanos time, const Event& event) {
  widen(time);
  ++events_;
  viewer_.push(row, place_(time), event);
}

void Timeline::mark(Row row, Nanos time, const Event& event) {
  widen(time);
  ++events_;
  viewer_.mark(row, place_(time), event);
}

// Nsight takes a range of no length for one that never ends.
void Timeline::draw(Row row, const Piece& piece, const std::vector<Piece>& inside) {
  if (place_(piece.span.end) <= place_(piece.span.begin)) return mark(row, piece.span.begin, piece.event);
  push(row, piece.span.begin, piece.event);
  for (const Piece& part : inside) draw(row, part);
  widen(piece.span.end);
  viewer_.pop(row, place_(piece.span.end));
}

// From the culprit where it is a member. Else from the rank that passed its lateness on, to which earlier arrows lead.
void Timeline::plan_arrows(const Operation& operation, Arrows& arrows) {
  std::map<Index, const Call*> members;
  for (const Call& call : operation.calls) {
    if (call.usable() && cut_.options.wants_rank(call.rank)) members[call.rank] = &call;
  }
  for (const auto& [rank, call] : members) {
    if (std::string_view(main_cause(call->blame)) != name_of(Category::kArrivalJitter)) continue;
    for (const Index source : {call->blame.culprit, call->blame.waited_for}) {
      const auto found = members.find(source);
      if (source == rank || found == members.end() || found->second->arrival > call->release) continue;
      arrows.from[found->second].push_back(arrows.to[call] = ++arrows_);
      if (source == call->blame.culprit) arrows.culprits.insert(found->second);
      break;
    }
  }
}

void Timeline::draw_call(const Operation& operation, const Call& call, Arrows& arrows) {
  // Operations that share a kernel lie on top of each other. Beyond a few lanes, those that lost no time are marks.
  constexpr std::uint32_t kUsualLanes = 4;
  constexpr std::uint32_t kPhaseLanes = 4;
  Piece whole{{call.arrival, end_of(call)}, describe_call(job_, operation, call)};
  if (auto node = arrows.from.extract(&call)) {
    whole.event.arrows_from = std::move(node.mapped());
    whole.event.culprit = arrows.culprits.contains(&call);
    whole.event.qualifier += fmt::format(", {} {}", whole.event.culprit ? "held up" : "passed a delay on to",
                                         format_count(whole.event.arrows_from.size(), "rank"));
  }
  const bool lost_time = *main_cause(call.blame) != '\0';
  const auto row = find_lane(call.rank, kCollectives, lost_time ? kPhases.first_slot : kUsualLanes, whole.span);
  if (!row) return mark(row_of(call.rank, kCollectives, kUsualLanes), call.arrival, whole.event);

  std::vector<Piece> pieces = split_call(job_, call);
  if (const auto arrow = arrows.to.find(&call); arrow != arrows.to.end()) {
    // An arrow runs forward in time, so it ends where the wait does.
    if (whole.span.end <= call.release)
      pieces.push_back({{call.release, call.release}, {Category::kTransfer, "released"}});
    const auto after = std::ranges::find_if(pieces, [&](const Piece& p) { return p.span.begin >= call.release; });
    if (after != pieces.end()) after->event.arrow_to = arrow->second;
  }
  draw(*row, whole, pieces);

  const std::vector<Piece> phases = phases_of(call);
  if (phases.empty()) return;
  if (const auto lane = find_lane(call.rank, kPhases, kPhaseLanes, {call.arrival, call.leave})) {
    for (const Piece& phase : phases) draw(*lane, phase);
  } else {
    ++crowded_out_;
  }
}

void Timeline::draw_sends(const Segment& segment, const std::vector<bool>& kept) {
  constexpr std::uint32_t kLanes = 8;
  std::map<std::tuple<Index, Index, Index>, Sending> by_link;
  for (const Wire& wire : segment.wires) {
    if (kept[wire.operation] && cut_.options.wants_rank(wire.from) && wire.end > wire.begin)
      by_link[{wire.operation, wire.from, wire.to}].add(wire);
  }
  std::vector<Sending> sendings = values_of(std::move(by_link));
  std::ranges::stable_sort(sendings, {}, [](const Sending& sending) { return sending.span.begin; });
  for (const Sending& sending : sendings) {
    const Wire& wire = *sending.slowest;
    if (cut_.room && (sending.span.begin < cut_.room->begin || sending.span.end > cut_.room->end)) continue;
    const auto row = find_lane(wire.from, kSends, kLanes, sending.span);
    if (!row) {
      ++crowded_out_;
      continue;
    }
    const Piece whole{sending.span,
                      {Category::kNetwork,
                       fmt::format("to rank {}", job_.ranks[wire.to].number),
                       fmt::format("({} sampled)", format_count(sending.messages, "message")),
                       {{"sampled_messages", sending.messages}}}};
    const Piece slowest{{wire.begin, wire.end},
                        {Category::kNetwork,
                         "slowest message",
                         fmt::format("on channel {}, {} bytes", wire.channel, wire.bytes),
                         {{"channel", wire.channel}, {"bytes", static_cast<std::int64_t>(wire.bytes)}}}};
    draw(*row, whole, {slowest});
  }
}

void Timeline::draw_offsets(const Alignment& alignment) {
  for (Index host = 0; host < job_.hosts.size(); ++host) {
    const Row row{kFindingsProcess + 1 + host, 1};
    if (!named_processes_.contains(row.process)) continue;
    const auto& offsets = alignment.hosts[host].offsets;
    const auto sample = [&](Nanos time) {
      if (busy_until_.emplace(row, kMinTime).second) viewer_.name_counter(row, "clock offset");
      viewer_.count(row, place_(time), *clock_offset_at(alignment, host, time));
    };
    if (offsets.empty()) continue;
    // A cut may begin between two instants.
    if (!busy_until_.contains(row)) sample(span_->begin);
    for (const Nanos time : alignment.instants) {
      if (time > span_->begin && time <= span_->end) sample(time);
    }
  }
}

void Timeline::observe(const Segment& segment, const Alignment& alignment) {
  std::vector<bool> kept;
  std::vector<std::pair<const Operation*, const Call*>> calls;
  Arrows arrows;
  for (const Operation& operation : segment.operations) {
    kept.push_back(cut_.keeps(operation));
    if (!kept.back()) continue;
    plan_arrows(operation, arrows);
    const std::optional<Stretch> span = span_of(operation);
    for (const Call& call : operation.calls) {
      if (!cut_.options.wants_rank(call.rank)) continue;
      if (call.usable()) {
        calls.emplace_back(&operation, &call);
        viewer_.count(row_of(call.rank, kSkew, 0), place_(call.arrival), call.arrival - span->begin);
        continue;
      }
      Event event = describe_call(job_, operation, call);
      event.category = Category::kSetAside;
      event.name += fmt::format(" ({})", name_of(call.flaw));
      mark(row_of(call.rank, kSetAside, 0), span ? span->begin : operation.seen, event);
    }
  }
  // Of events at the same instant, an arrow's start must be written first.
  std::ranges::stable_sort(calls, {},
                           [](const auto& one) { return std::pair(one.second->release, -one.second->arrival); });
  for (const auto& [operation, call] : calls) draw_call(*operation, *call, arrows);
  draw_sends(segment, kept);
  draw_offsets(alignment);
}

void Timeline::add_findings(const Report& report) {
  constexpr std::size_t kLongestSentence = 600;
  if (!span_) return;
  const Stretch drawn = *span_;
  std::uint32_t thread = 0;
  for (const Finding& finding : report.findings) {
    // A hang begins after all that is drawn.
    const bool partial = cut_.neighbourhoods || cut_.room;
    if (partial && (finding.end < drawn.begin || finding.begin > drawn.end)) continue;
    if (thread == 0) viewer_.name_process(kFindingsProcess, "findings");
    const Row row{kFindingsProcess, ++thread};
    viewer_.name_row(row, finding_id(job_, finding));
    mark(row, std::max(finding.begin, drawn.begin),
         {.category = Category::kFinding,
          .name = clipped(finding.summary, kLongestSentence),
          .details = {{"cause", name_of(finding.cause)},
                      {"confidence", confidence_of(finding.proven)},
                      {"advice", clipped(finding.advice, kLongestSentence)}}});
  }
}

}  // namespace nccl_skew::exporting
