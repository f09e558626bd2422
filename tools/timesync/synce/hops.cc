#include <set>
#include <tuple>

#include "nccl_skew/number.h"
#include "synce.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::timesync {

QualityLevels::Sender& QualityLevels::announce(const std::string& name, WallTime at, std::string_view level) {
  constexpr std::size_t kMostSenders = 100'000;
  Sender& sender = senders_[name];
  if (senders_.size() > kMostSenders) throw Error("there are more than 100,000 senders of quality levels");
  if (at < sender.until) return sender;  // the same link, in another capture
  const std::size_t rank = rank_of_level(level);
  if (sender.best.empty() || rank < rank_of_level(sender.best)) {
    sender.best = sender.worst = level;
    sender.fell = {};
  }
  // DNU for a moment is how a node changes its input.
  const bool settled = sender.last != "DNU" || at - sender.fell > 2 * kSecond;
  if (level == sender.best && sender.worst == "DNU" && !settled) sender.worst = level;
  if (rank > rank_of_level(sender.worst) && sender.worst == sender.best) sender.fell = at;
  if (rank > rank_of_level(sender.worst) || (sender.worst == "DNU" && level != sender.best)) sender.worst = level;
  sender.last = level;
  sender.until = at;
  if (!sender.since) sender.since = at;
  return sender;
}

bool QualityLevels::read_message(const std::string& host, WallTime at, std::string_view message) {
  const auto after = [&](std::string_view words) {
    const std::size_t place = message.find(words);
    return place == std::string_view::npos ? std::string_view() : message.substr(place + words.size());
  };
  const std::string_view rest = after(" on ");
  const std::string port = (host.empty() ? "" : host + " ") + std::string(rest.substr(0, rest.find(' ')));
  std::string_view digits =
      after(" QL=0x").empty() && message.starts_with("QL=0x") ? message.substr(5) : after(" QL=0x");
  const auto code = take_number<int>(digits, 16);
  const bool sent = !after("attached new TLV").empty();
  const bool silent = !after("QL not received").empty();
  if (rest.empty() || !(silent || (code && (sent || digits.starts_with(" received"))))) return false;
  const std::string name = sent ? port : "the neighbour of " + port;

  Sender& sender = announce(name, at, silent ? "FAILED" : level_of(code.value_or(0xf)));
  // Unless it logs everything, the first that it says of a neighbour is that it is gone.
  if (sender.best == "FAILED") std::tie(sender.best, sender.fell) = std::pair("unknown", at);
  sender.host = host;
  sender.heard = !sent;
  return true;
}

// A port that says DNU while its node has a good source is only telling that source not to follow it.
void QualityLevels::find_fall(std::vector<TimeFinding>& findings) const {
  std::set<std::string> supplying;
  std::set<std::string> let_down;
  const auto has_fallen = [](const Sender& one) { return one.worst != one.best && one.best != "DNU"; };
  for (const auto& [name, sender] : senders_) {
    if (sender.heard && has_fallen(sender)) let_down.insert(sender.host);
    if (!sender.host.empty() && !sender.heard && !has_fallen(sender) && sender.best != "DNU")
      supplying.insert(sender.host);
  }
  std::vector<const std::pair<const std::string, Sender>*> fallen;
  for (const auto& entry : senders_) {
    const Sender& one = entry.second;
    if (has_fallen(one) && !(one.worst == "DNU" && supplying.contains(one.host))) fallen.push_back(&entry);
  }
  if (fallen.empty()) return find_low_start(findings);
  const auto upstream = [&](const auto* entry) {
    const Sender& one = entry->second;
    return std::tuple(!one.heard && let_down.contains(one.host), one.heard, one.depth.value_or(256), one.fell);
  };
  const auto& [name, root] = **std::ranges::min_element(fallen, {}, upstream);
  const std::string others =
      fallen.size() > 1 ? fmt::format(" It is the first of {} at which it does.", format_count(fallen.size(), "port"))
                        : "";
  findings.push_back(
      {.kind = Breach::kQualityLevel,
       .host = root.host,
       .source = name,
       .summary = fmt::format("the quality level falls at {}, from {} to {}.{}", name, root.best, root.worst, others),
       .proven = fallen.size() == 1 || root.depth.has_value(),
       .begin = root.fell,
       .end = root.until,
       .open = root.last != root.best});
}

// It may have fallen before the evidence began.
void QualityLevels::find_low_start(std::vector<TimeFinding>& findings) const {
  std::string_view best = "DNU";
  const std::pair<const std::string, Sender>* low = nullptr;
  WallTime first;
  for (const auto& [name, one] : senders_) {
    if (rank_of_level(one.best) < rank_of_level(best)) best = one.best;
    first = first ? std::min(first, one.since) : one.since;
  }
  for (const auto& entry : senders_) {
    const Sender& one = entry.second;
    const bool is_low = one.best != best && rank_of_level(one.best) < rank_of_level("DNU");
    if (is_low && (low == nullptr || one.depth.value_or(256) < low->second.depth.value_or(256))) low = &entry;
  }
  if (low != nullptr) {
    findings.push_back({.kind = Breach::kQualityLevel,
                        .host = low->second.host,
                        .source = low->first,
                        .summary = fmt::format("the quality level is {} at {} from the start, and {} elsewhere.",
                                               low->second.best, low->first, best),
                        .proven = false,
                        .begin = first,
                        .end = low->second.until});
  } else if (!unsupplied_.empty()) {
    findings.push_back(
        {.kind = Breach::kQualityLevel,
         .summary = fmt::format("{} say DNU from the start, so no frequency passes between them.", unsupplied_.front()),
         .proven = false,
         .begin = first,
         .end = first});
  }
}

void QualityLevels::move_to(Gathered& gathered) {
  constexpr int kRisesInALoop = 4;
  find_fall(gathered.findings);
  std::vector<std::string> loop;
  TimeFinding looping{.kind = Breach::kTimingLoop};
  for (const auto& [name, sender] : senders_) {
    gathered.hops.push_back({name, std::string(sender.best), std::string(sender.last), sender.depth});
    if (sender.rises < kRisesInALoop) continue;
    loop.push_back(name);
    std::tie(looping.begin, looping.end) = std::tie(sender.first_rise, sender.until);
  }
  std::ranges::stable_sort(gathered.hops, {}, [](const Hop& hop) { return hop.clocks_before.value_or(256); });
  looping.summary = fmt::format(
      "the chain of clocks keeps growing at {}: they take their frequency from each other, or from a loop before them.",
      list_some(loop, 8, ", ", " and {} more"));
  if (!loop.empty()) gathered.findings.push_back(std::move(looping));
}

}  // namespace nccl_skew::timesync
