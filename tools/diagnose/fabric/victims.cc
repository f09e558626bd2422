#include "victims.h"

namespace nccl_skew {

namespace {

// Logarithms, since a few of a slow link's messages take hundreds of times as long as the rest.
struct Slowness {
  Series mean;
  Series worst;
  Series delay;  // in nanoseconds
  LinkSeries::Cell total;

  explicit Slowness(const std::vector<LinkSeries::Cell>& cells) {
    constexpr double kQuickest = 0.25;
    for (const LinkSeries::Cell& cell : cells) {
      const bool timed = cell.timed();
      mean.push_back(timed ? std::log(std::max(cell.slowness(), kQuickest)) : NAN);
      worst.push_back(timed ? std::log1p(cell.worst * cell.messages / cell.sound) : NAN);
      delay.push_back(cell.delay);
      total.add(cell);
    }
  }
};

struct Moments {
  double count = 0;
  double mean = 0;
  double variance = 0;

  Moments(const Series& series, const Bins& bins) : mean(mean_of(series, bins).value_or(0)) {
    constexpr double kSteadiest = 0.05 * 0.05;
    for (const std::size_t bin : bins) {
      if (std::isnan(series[bin])) continue;
      ++count;
      variance += (series[bin] - mean) * (series[bin] - mean);
    }
    variance = std::max(variance / std::max(count - 1, 1.0), kSteadiest);
  }
};

// By how many standard errors it is higher in the trouble's bins.
double contrast(const Series& series, const Trouble& trouble) {
  const Moments during(series, trouble.bins);
  const Moments calm(series, trouble.calm);
  if (during.count == 0 || calm.count < threshold::kFewestBins) return 0;
  const double variance = during.count < threshold::kFewestBins ? calm.variance : during.variance;
  return (during.mean - calm.mean) / std::sqrt(variance / during.count + calm.variance / calm.count);
}

struct Explanation {
  Case* by = nullptr;
  double score = 0;
  bool timed = false;
  bool forward = true;
};

// A lost packet stalls a flow only now and then, so single bins may not show that the two go together.
bool span_alike(const Finding& finding, const Trouble& trouble, const Report& report) {
  const LinkSeries& series = report.link_series;
  const Nanos begin = std::max(series.start_of(trouble.bins.front()), report.begin);
  const Nanos end = std::min(series.start_of(trouble.bins.back() + 1), report.end);
  const auto shared = std::ranges::count_if(trouble.bins, [&](std::size_t bin) {
    return series.start_of(bin + 1) > finding.begin && series.start_of(bin) <= finding.end;
  });
  return as_real(shared * series.width) >=
         threshold::kMostOfTheTime * as_real(std::max(end - begin, finding.end - finding.begin));
}

// A standing queue delays even the quickest message, by about as long as it holds a packet. Quantiles let the switch's
// clock be off by a bin or two.
Explanation explain_delay(const Slowness& link, const Trouble& trouble) {
  if (trouble.queueing < threshold::kShortestQueueing) return {};
  std::vector<double> during = known_of(link.delay, trouble.bins);
  if (during.size() < threshold::kFewestBins) return {};
  const std::vector<double> calm = known_of(link.delay, trouble.calm);
  const bool timed = calm.size() >= threshold::kFewestBins;
  const double rise = quantile(during, 0.25) - (timed ? median(calm) : 0);
  const double least =
      std::max({trouble.queueing / threshold::kQueueingSlack, threshold::kAgreementAlone * median_deviation(calm),
                threshold::kNotableDelay * link.total.sound / link.total.messages});
  if (rise < least || rise > threshold::kQueueingSlack * trouble.queueing) return {};
  return {nullptr, timed ? threshold::kAgreementAlone : threshold::kUntimedScore, timed};
}

// `finding` is the one that names the link already, if any.
Explanation explain(const Slowness& link, const Trouble& trouble, const Finding* finding, const Report& report) {
  const Moments during(link.mean, trouble.bins);
  const Moments calm(link.mean, trouble.calm);
  const double slower = std::log(threshold::kSlowerAlone);
  const bool slow = during.count >= threshold::kFewestBins && during.mean >= slower;
  const double agreement = contrast(link.mean, trouble);
  if (finding != nullptr) {
    if (const double best = std::max(agreement, contrast(link.worst, trouble)); best >= threshold::kAgreement)
      return {nullptr, best, true};
  } else if (slow && during.mean - calm.mean >= slower && agreement >= threshold::kAgreementAlone) {
    return {nullptr, agreement, true};
  }
  if (const Explanation delayed = explain_delay(link, trouble); delayed.score > 0) return delayed;
  const auto slow_bins = std::ranges::count_if(trouble.bins, [&](std::size_t bin) { return link.mean[bin] >= slower; });
  const bool ceaseless = slow && as_real(slow_bins) >= threshold::kMostOfTheTime * during.count &&
                         during.count >= threshold::kMostOfTheTime * (during.count + calm.count);
  const bool agrees = ceaseless || (finding != nullptr && span_alike(*finding, trouble, report));
  return {nullptr, agrees && during.count > 0 && !trouble.faint ? threshold::kUntimedScore : 0};
}

// Errors are never ordinary. A port that is paused, or that holds only acknowledgements, passes on another's trouble.
double weight_of(const Trouble& trouble, bool forward) {
  if (trouble.kind == Trouble::kErrors) return 2;
  return (trouble.signals.contains(Signal::kPausesIn) ? 0.5 : 1) * (forward || trouble.harms_both_ways() ? 1 : 0.6);
}

void keep_best(std::vector<Explanation>& all) {
  double deepest = 0;
  for (const Explanation& one : all) {
    if (!one.by->trouble->signals.contains(Signal::kPausesIn)) deepest = std::max(deepest, one.by->trouble->depth);
  }
  const bool timed =
      std::ranges::any_of(all, [&](const Explanation& one) { return one.timed && one.by->trouble->depth == deepest; });
  std::erase_if(all, [&](const Explanation& one) {
    const double depth = one.by->trouble->depth;
    return depth > 0 && depth < threshold::kLesserQueue * deepest && (timed || !one.timed);
  });
  if (all.empty()) return;
  const double best = std::ranges::max(all, {}, &Explanation::score).score;
  std::erase_if(all, [&](const Explanation& one) { return one.score < threshold::kRivalScore * best; });
}

}  // namespace

std::vector<Case> find_victims(const Scene& scene, const std::vector<Trouble>& troubles, const Report& report) {
  std::map<Link, const Finding*> named;
  for (const Finding& finding : report.findings) {
    for (const Link& link : finding.links) named[link] = &finding;
  }
  std::vector<Case> cases = to_vector(troubles, [](const Trouble& trouble) { return Case{&trouble}; });
  for (const Scene::Flow& flow : scene.flows()) {
    const Finding* finding = named[flow.link];
    const Slowness slowness(*flow.cells);
    if (finding == nullptr &&
        peak_of(slowness.mean, scene.all_bins()).value_or(0) < std::log(threshold::kSlowerAlone) &&
        peak_of(slowness.delay, scene.all_bins()).value_or(0) <
            threshold::kShortestQueueing / threshold::kQueueingSlack)
      continue;
    std::vector<Explanation> all;
    for (Case& one : cases) {
      const Routes::Hop& hop = one.trouble->port->hop;
      const bool forward = scene.routes().may_cross(flow.way, hop);
      if (!forward && !scene.routes().may_cross(flow.back, hop)) continue;
      const Explanation found = explain(slowness, *one.trouble, finding, report);
      if (found.score > 0) all.push_back({&one, found.score * weight_of(*one.trouble, forward), found.timed, forward});
    }
    keep_best(all);
    for (const Explanation& one : all) {
      const bool victim = one.forward || one.by->trouble->harms_both_ways();
      (victim ? one.by->victims : one.by->bystanders).push_back(&flow);
      if (!victim) continue;
      one.by->timed = one.by->timed || one.timed;
      // Links that share a host have an explanation already, which only the times can overrule.
      if (finding != nullptr && finding->host_to_drain != kNobody && !one.timed &&
          one.by->trouble->port->hop.host != finding->host_to_drain)
        continue;
      // Both ends of a bad cable may count errors.
      one.by->alone = one.by->alone || std::ranges::all_of(all, [&](const Explanation& other) {
                        const Trouble& theirs = *other.by->trouble;
                        return theirs.port == one.by->trouble->port ||
                               (theirs.harms_both_ways() && scene.far_end(*theirs.port) == one.by->trouble->port);
                      });
    }
  }
  std::erase_if(cases, [](const Case& one) { return one.victims.empty(); });
  return cases;
}

}  // namespace nccl_skew
