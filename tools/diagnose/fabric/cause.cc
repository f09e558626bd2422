#include "cause.h"

#include "text/format.h"

namespace nccl_skew {

namespace {

using enum Signal;

std::string fullest_queue(const Scene& scene, const Trouble& trouble) {
  std::pair<std::array<double, 3>, std::string> fullest;
  for (const std::string& queue : queues_of(*trouble.port->port)) {
    const auto sum = [&](const Series& series) { return sum_of(series, trouble.bins).value_or(0); };
    const std::array load{
        trouble.depth > 0 ? sum(depths_of(scene, *trouble.port, &queue)) : 0,
        sum(scene.series(*trouble.port, kDiscardsOut, &queue)) + sum(scene.series(*trouble.port, kEcnMarks, &queue)),
        sum(scene.series(*trouble.port, kPausesIn, &queue))};
    if (load > fullest.first) fullest = {load, queue};
  }
  return fullest.second;
}

// The ports that a flow may take in place of one.
struct Alternatives {
  std::optional<double> least;  // the octets of the least used
  std::optional<double> all;    // theirs and that one's, if every one is known
};

Alternatives alternatives_to(const Scene& scene, const Case& found, double own_octets) {
  const PortRef& own = *found.trouble->port;
  const Routes::Way& way = found.victims.front()->way;
  if (!way.known() || !own.hop.leads_on()) return {};
  Alternatives others{.all = own_octets};
  for (const PortRef& port : scene.ports()) {
    if (&port == &own || own.hop.peer == kNobody || port.hop.peer == kNobody ||
        !scene.routes().may_cross(way, port.hop) || (*way.from)[port.hop.device] != (*way.from)[own.hop.device])
      continue;
    const auto octets = sum_of(scene.series(port, kOctetsOut), found.trouble->bins);
    if (octets) others.least = std::min(others.least.value_or(*octets), *octets);
    others.all = octets && others.all ? std::optional(*others.all + *octets) : std::nullopt;
  }
  return others;
}

bool is_bursty(const Scene& scene, const Trouble& trouble) {
  const auto mean = mean_of(scene.series(*trouble.port, kMeanDepth), trouble.bins);
  return !mean || *mean < threshold::kBurstyDepth * trouble.depth;
}

// The job's part of a port's bytes is known in two ways. Every flow through a full queue is slow, so it is about the
// slow links' bytes. And it is at least what is left if all foreign bytes of the port and its alternatives took this
// one.
PortCause weigh_traffic(const Scene& scene, const Case& found, PortBlame::Evidence& evidence) {
  const Trouble& trouble = *found.trouble;
  const double octets = evidence.octets.value_or(0);
  if (octets <= 0) return PortCause::kCongestion;
  double slow = 0;
  std::set<Index> senders;
  for (const Scene::Flow* flow : found.victims) {
    slow += flow->bytes(trouble.bins);
    senders.insert(flow->link.from);
  }
  double possible = 0;
  std::size_t flows = 0;
  for (const Scene::Flow& flow : scene.flows()) {
    const double bytes = scene.routes().may_cross(flow.way, trouble.port->hop) ? flow.bytes(trouble.bins) : 0;
    possible += bytes;
    flows += bytes > 0 ? 1 : 0;
  }
  const Alternatives others = alternatives_to(scene, found, octets);
  const double own = std::min(std::max(slow, others.all ? octets - (*others.all - possible) : 0), octets);
  evidence.job_octets = own;
  evidence.spare_octets = others.least;
  const double foreign = 1 - own / octets;
  if (foreign >= threshold::kNoisyShare) return PortCause::kNoisyNeighbour;
  const bool several = senders.size() > 1 || (flows > 1 && own > threshold::kImbalance * slow);
  if (several && others.least && own >= threshold::kImbalance * *others.least) return PortCause::kEcmpCollision;
  // One sender cannot fill a port that is as fast as its own.
  if (is_bursty(scene, trouble) && (!several || foreign >= threshold::kForeignShare)) return PortCause::kMicroburst;
  return several && trouble.port->hop.leads_on() ? PortCause::kOversubscribed : PortCause::kCongestion;
}

PortCause find_cause(const Scene& scene, const Case& found, PortBlame::Evidence& evidence) {
  const Trouble& trouble = *found.trouble;
  if (trouble.kind == Trouble::kErrors) return PortCause::kBadCable;
  const bool shallow = evidence.peak_queue_bytes && trouble.signals == std::set{kDiscardsOut};
  if (trouble.kind == Trouble::kInputDiscards || shallow) return PortCause::kLossyPort;
  return trouble.signals.contains(kPausesIn) ? PortCause::kPaused : weigh_traffic(scene, found, evidence);
}

std::string describe_bytes(double bytes) {
  const int power = std::clamp(static_cast<int>(std::log10(std::max(bytes, 1.0) * 1.0006) / 3), 0, 5);
  return fmt::format("{:.3g} {}", bytes / std::pow(1e3, power), word_for(power, {"B", "kB", "MB", "GB", "TB", "PB"}));
}

std::string describe_evidence(const PortBlame& port, const Trouble& trouble) {
  const PortBlame::Evidence& seen = port.evidence;
  std::string counts;
  if (trouble.depth > 0 || seen.peak_queue_bytes.value_or(0) >= threshold::kShallowestQueue)
    list_item(counts, "a queue of up to " + describe_bytes(seen.peak_queue_bytes.value_or(0)));
  for (const auto& [count, noun] : {std::pair(seen.errors, "error"),
                                    {seen.discards, "discard"},
                                    {seen.ecn_marks, "ECN mark"},
                                    {seen.pauses, "pause"}}) {
    if (count.value_or(0) > 0)
      list_item(counts,
                format_count(static_cast<std::uint64_t>(std::max<Nanos>(to_nanos(count.value_or(0)), 1)), noun));
  }
  if (const std::size_t last = counts.rfind(", "); last != std::string::npos)
    counts = fmt::format("{} and {}", counts.substr(0, last), counts.substr(last + 2));
  std::string text =
      fmt::format("Port {} on {}{} had {} {}.", port.interface, port.switch_name,
                  port.peer.empty() ? "" : ", which leads to " + port.peer + ",", counts,
                  seen.timed ? "just while these links were slow" : "all the while that these links were slow");
  if (seen.octets && seen.job_octets)
    text += fmt::format(" It sent {}, about {:.0f}% of that this job's.", describe_bytes(*seen.octets),
                        100 * *seen.job_octets / *seen.octets);
  if (seen.spare_octets) text += fmt::format(" An equal path had {}.", describe_bytes(*seen.spare_octets));
  return text;
}

}  // namespace

std::string describe_port(const PortBlame& port) {
  return fmt::format("{}port {} on {}", port.queue.empty() ? "" : "queue " + port.queue + " of ", port.interface,
                     port.switch_name);
}

PortBlame blame(const Scene& scene, const Case& found) {
  const Trouble& trouble = *found.trouble;
  const PortRef& port = *trouble.port;
  const PortRef* far = scene.far_end(port);
  const auto sum = [&](const Series& series) { return sum_of(series, trouble.bins); };
  PortBlame blamed{.switch_name = *port.switch_name,
                   .interface = *port.name,
                   .queue = trouble.kind == Trouble::kQueue ? fullest_queue(scene, trouble) : "",
                   .peer = port.port->peer,
                   .peer_interface = far != nullptr ? *far->name : port.port->peer_port,
                   .begin = scene.links().start_of(trouble.bins.front()),
                   .end = scene.links().start_of(trouble.bins.back() + 1),
                   .evidence = {.peak_queue_bytes = peak_of(depths_of(scene, port), trouble.bins),
                                .discards = sum(scene.series(
                                    port, trouble.kind == Trouble::kInputDiscards ? kDiscardsIn : kDiscardsOut)),
                                .errors = sum(errors_of(scene, port)),
                                .ecn_marks = sum(scene.series(port, kEcnMarks)),
                                .pauses = sum(pauses_of(scene, port)),
                                .octets = sum(scene.series(port, kOctetsOut)),
                                .timed = found.timed}};
  LinkSeries::Cell total;
  for (const Scene::Flow* flow : found.victims) {
    blamed.links.push_back(flow->link);
    for (const std::size_t bin : trouble.bins) total.add((*flow->cells)[bin]);
  }
  blamed.evidence.slowness = total.slowness();
  blamed.cause = find_cause(scene, found, blamed.evidence);
  // What never ceases may be chance, unless the port is known to be on the way and more than one thing points to it.
  const bool placed = found.victims.front()->way.known() && (far != nullptr || port.hop.host != kNobody);
  blamed.proven = found.alone && (found.timed || (placed && found.victims.size() + trouble.signals.size() > 2));
  blamed.summary = describe_evidence(blamed, trouble);
  return blamed;
}

std::string advise(const PortBlame& port, const Job& job) {
  switch (port.cause) {
    case PortCause::kEcmpCollision:
      return std::ranges::any_of(job.settings,
                                 [](const auto& s) { return s.name == "NCCL_SKEW_REBIND" && s.value == "1"; })
                 ? "A collector with --telemetry moves one of the flows. Else have the switches hash on more fields, "
                   "or route adaptively."
                 : "Spread the flows: on RDMA raise NCCL_IB_QPS_PER_CONNECTION, and on sockets use nccl-skew env "
                   "--rebind. Or have the "
                   "switches route adaptively.";
    case PortCause::kNoisyNeighbour:
    case PortCause::kMicroburst:
      return "Give the job a queue of its own with nccl-skew env --traffic-class, or have the other traffic paced or "
             "moved.";
    case PortCause::kOversubscribed:
      return "No path has room to spare. Place the job's hosts closer together, or add capacity there.";
    case PortCause::kPaused:
      return fmt::format("Look at {}, which asks for the pauses.",
                         port.peer.empty() ? "the device behind it" : port.peer);
    case PortCause::kBadCable:
      return "Take the port out of service, and clean or replace its cable and both transceivers.";
    case PortCause::kLossyPort:
      return "Its queue is not full, so check the switch's drop reasons, its policers and both ends' MTU.";
    default:
      return "Whose traffic that is cannot be told without the port's out-octets and LLDP neighbours.";
  }
}

}  // namespace nccl_skew
