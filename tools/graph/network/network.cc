#include "network.h"

#include "model/proof.h"
#include "parallel/pool.h"
#include "sound_transfers.h"
#include "unseen_waits.h"

namespace nccl_skew {
namespace {

// 0 when there is nothing to compare it with: an all-to-all's sizes differ every time.
std::uint64_t transfer_site(const Job& job, const Operation& operation, const Outcome& outcome) {
  const Outcome::Work& last = outcome.back_work;
  const bool message = is_message(last.function) && outcome.back.true_stop;
  // Without a size, transfers cannot be compared.
  if (!(message || synchronises(operation.function)) || last.bytes == 0) return 0;
  const int hosts = message ? (job.ranks[outcome.back.rank].host == job.ranks[outcome.front.rank].host ? 1 : 2)
                            : job.communicators[operation.communicator].hosts;
  return hash_of(operation.function, last.algorithm, last.protocol, last.bytes, last.batch_size, operation.size, hosts);
}

// A timer that is estimated badly makes the wrong rank seem last, and its wait seem transfer. Within a host all leave
// together, so any rank's time in it, read from its own timer, limits the transfer. The owner then has every call.
bool some_rank_was_quick(const Layout& layout, const Operation& operation, double limit) {
  return layout.job().communicators[operation.communicator].hosts == 1 && synchronises(operation.function) &&
         layout.sees().gpu_timers && std::ranges::any_of(operation.calls, [&](const Call& v) {
           return v.true_stop && as_real(v.leave - v.ready) <= limit;
         });
}

struct Usual {
  double time = 0;
  double noise = 0;
  double bytes = 0;
};

}  // namespace

struct NetworkMeter::Baselines {
  std::vector<Index> places;  // of each wire's site, or kNobody if it is not measurable
  std::vector<std::uint64_t> sites;
  std::vector<Usual> usual;
};

struct NetworkMeter::Scratch {
  struct Worst {
    Index place;  // of its site
    Index account;
    const Wire* wire = nullptr;  // of the operation in hand
    Nanos excess = 0;
  };
  struct Harm {
    Index communicator;
    Charge charge;
    std::uint64_t site;
  };
  std::vector<Worst> sites;
  std::vector<Harm> harms;
  std::vector<Drag> drags;        // of the link in hand
  std::vector<Drag> usual_drags;  // of all
};

// A slowdown that lasts a whole segment still shows against earlier ones, and fades as it becomes the norm.
double NetworkMeter::remembered(std::uint64_t site, double now) {
  return usual_.change([&](auto& usual) {
    double& known = usual.emplace(site, now).first->second;
    return known = std::min(now, known * 1.01);
  });
}

void NetworkMeter::turn(const Accounts::Renumber& renumber) {
  links_.turn();
  usual_.turn();
  harms_.turn();
  for (auto& [communicator, harm] : harms_->values()) harm.account = renumber(harm.account);
  std::ranges::fill(trouble_, std::nullopt);
}

NetworkMeter::Baselines NetworkMeter::find_baselines(const Layout& layout) {
  struct Sample {
    Nanos time;
    std::uint64_t bytes;

    auto operator<=>(const Sample&) const = default;
  };
  Pool<Sample> samples;
  Baselines baselines;
  baselines.places.reserve(layout.segment().wires.size());
  for (const Wire& wire : layout.segment().wires) {
    const std::uint64_t site = site_of(layout, wire);
    baselines.places.push_back(measurable(wire) ? samples.add(site, {wire.end - wire.begin, wire.bytes}) : kNobody);
    if (baselines.places.back() == baselines.sites.size()) baselines.sites.push_back(site);
  }
  baselines.usual = samples.settle(shard_.workers(), [&](std::uint64_t site, std::vector<Sample>& all) {
    // Below the median, which may be a slow link's when there are only two.
    const auto [time, bytes] = quantile(all, 0.3);
    return Usual{remembered(site, as_real(time)), 0, weight_of(bytes)};
  });
  return baselines;
}

// The steps of one operation are delayed together, so a link gets one sample from each: its worst.
void NetworkMeter::measure_link(const Layout& layout, std::span<const Outcome> outcomes, std::span<const Wire> wires,
                                const Baselines& baselines, std::vector<NamedCharge>& slowest, Scratch& scratch) {
  const Link link = wires.front().link();
  auto& [sites, harms, drags, usual_drags] = scratch;
  drags.clear();
  sites.clear();
  harms.clear();
  prefetch(wires);
  const auto is_wanted = [&](Index index) { return outcomes[index].in_time && !layout.operations()[index].first; };
  links_.change([&](LinkTable& links) {
    LinkTable::Record* record = nullptr;
    for (const Wire& wire : wires) {
      if (!measurable(wire) || !is_wanted(wire.operation)) continue;
      if (record == nullptr) (record = &links.record_of(link))->prefetch();
      record->add(wire);
    }
  });
  for (auto wire = wires.begin(); wire != wires.end();) {
    const Index index = wire->operation;
    const Operation& operation = layout.operations()[index];
    const bool wanted = is_wanted(index);
    Nanos sum = 0;
    Nanos sound = 0;
    Nanos messages = 0;
    Index first_account = kNobody;
    const std::uint32_t steps = std::max(wire->steps, 1U);
    for (; wire != wires.end() && wire->operation == index; ++wire) {
      const Index place = baselines.places[&*wire - layout.segment().wires.data()];
      if (place == kNobody) continue;
      auto site = std::ranges::find(sites, place, [](const Scratch::Worst& w) { return w.place; });
      if (site == sites.end()) {
        site = sites.insert(site, {place, accounts_.open({Account::kLink, link.from, link, baselines.sites[place]})});
        accounts_.change(site->account, [](const Account& account) {
          prefetch(account.first_messages.buckets());
          account.excess.prefetch();
        });
      }
      const Usual& usual = baselines.usual[place];
      const Nanos excess = wire->end - wire->begin - to_nanos(usual.time * weight_of(wire->bytes) / usual.bytes);
      sum += excess;
      sound += wire->end - wire->begin - excess;
      if (messages++ == 0) first_account = site->account;
      if (site->wire == nullptr && wanted)
        accounts_.change(site->account, [&](Account& own) { own.first_messages.add(excess); });
      if (site->wire == nullptr || excess > site->excess) *site = {place, site->account, &*wire, excess};
    }
    if (messages > 0)
      drags.push_back(
          {kind_of(operation, outcomes[index]),
           delays_a_message(sum / messages, sound / messages) ? to_nanos(as_real(sum / messages) * steps) : 0,
           to_nanos(as_real(sound / messages) * steps), steps});
    if (messages > 0 && wanted) {
      accounts_.change(first_account, [&](Account& own) {
        own.operations += operation.weighed(1);
        own.drag += Total{operation.weighed(sum / messages)} * steps;
      });
    }
    for (auto& [place, account, sample, excess] : sites) {
      if (sample == nullptr) continue;
      const Nanos usual = sample->end - sample->begin - excess;
      const Occurrence occurrence{.time = sample->end, .size = excess, .usual = usual, .certain = sample->proves};
      if (wanted) accounts_.change(account, [&](Account& own) { own.excess.add(occurrence); });
      if (excess >= slowest[index].amount) slowest[index].keep_larger(accounts_.name({account, excess}));
      const Nanos harm = delays_a_message(excess, usual) ? to_nanos(as_real(excess) * std::max(sample->steps, 1U)) : 0;
      harms.push_back({operation.communicator, {account, harm}, baselines.sites[place]});
      sample = nullptr;
    }
  }
  if (std::ranges::any_of(drags, [](const Drag& drag) { return drag.amount > 0; })) {
    std::ranges::sort(drags);
    for_each_run(drags, &Drag::kind, [&](auto alike) {
      if (const Drag& drag = alike[(alike.size() - 1) * 2 / 5]; drag.amount > 0) scratch.usual_drags.push_back(drag);
    });
  }
  std::ranges::sort(harms, {},
                    [](const Scratch::Harm& h) { return std::tuple(h.communicator, -h.charge.amount, h.site); });
  for_each_run(harms, &Scratch::Harm::communicator, [&](std::span<const Scratch::Harm> own) {
    // What recurs, and not one stray message. A crowded segment may end before a gross delay has had time to recur.
    const bool gross = layout.segment().crowded && own.front().charge.amount >= kMillisecond;
    const Scratch::Harm& harm = own[gross ? 0 : std::min(std::max<std::size_t>(own.size() / 12, 3), own.size() - 1)];
    const std::uint64_t key = hash_of(harm.communicator, link.from, link.to, link.channel);
    harms_.change([&](auto& all) { all.at(key) = {harm.communicator, harm.charge}; });
  });
}

void NetworkMeter::find_trouble() {
  std::map<Index, NamedCharge> worst;
  for (const auto& [communicator, harm] : harms_->values()) {
    if (NamedCharge& known = worst[communicator]; harm.amount >= known.amount) known.keep_larger(accounts_.name(harm));
  }
  const std::vector<std::pair<Index, NamedCharge>> own(worst.begin(), worst.end());
  for (const auto& [communicator, harm] : shard_.workers().to_all(own)) worst[communicator].keep_larger(harm);
  for (const auto& [communicator, harm] : worst) trouble_[communicator] = accounts_.adopt(harm);
}

// A sound transfer takes as long as comparable ones, or as this communicator's own without its slowest link's drag.
void NetworkMeter::find_delays(const Layout& layout, std::span<const Outcome> outcomes, const Scratch& scratch,
                               std::span<const Nanos> usual, std::span<const NamedCharge> charges,
                               std::vector<Delay>& delays) {
  const auto& operations = layout.operations();
  const auto own = find_sound_transfers(layout, outcomes, scratch.usual_drags, usual);
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (usual[i] < 0 || !outcomes[i].in_time) continue;
    const auto dragged = own.empty() ? own.end() : own.find(kind_of(operations[i], outcomes[i]));
    const Charge trouble = trouble_[operations[i].communicator].value_or(Charge{});
    if (charges[i].amount <= 0 && (dragged == own.end() || trouble.amount <= 0)) continue;
    const Nanos transfer = outcomes[i].transfer();
    const Nanos sound = std::min(usual[i] > 0 ? usual[i] : transfer - charges[i].amount,
                                 dragged != own.end() ? dragged->second.length : kMaxTime);
    const Nanos delay = std::clamp<Nanos>(transfer - sound, 0, std::max<Nanos>(transfer, 0));
    delays[i].network = static_cast<float>(delay);
    if (dragged != own.end()) {
      const Drag& drag = dragged->second.slowest;
      const Nanos spread = std::min(drag.amount, 4 * delay);
      const Nanos done_early = drag.least + drag.amount - (outcomes[i].last_stop - outcomes[i].last_ready.time);
      delays[i].spread = static_cast<float>(spread);
      delays[i].head_start = static_cast<float>(std::clamp<Nanos>(done_early, 0, spread));
    }
    accounts_.change(charges[i].amount > 0 ? accounts_.open(charges[i].account) : trouble.account,
                     [&](Account& account) { account.delay += operations[i].weighed(delay); });
  }
}

NetworkState NetworkMeter::measure(const Layout& layout, std::span<const Outcome> outcomes) {
  const auto& operations = layout.operations();
  const Baselines baselines = find_baselines(layout);
  std::vector<NamedCharge> slowest(operations.size());  // each operation's link
  Scratch scratch;
  for_each_run(layout.segment().wires, &Wire::link,
               [&](auto wires) { measure_link(layout, outcomes, wires, baselines, slowest, scratch); });
  layout.collect(slowest, std::mem_fn(&NamedCharge::keep_larger));
  find_trouble();

  const auto judged = [&](std::size_t i) {
    return outcomes[i].measured && !operations[i].first && layout.owns(operations[i]);
  };
  Pool<double> times;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (const std::uint64_t site = judged(i) ? transfer_site(job_, operations[i], outcomes[i]) : 0)
      times.add(site, as_real(outcomes[i].transfer()));
  }
  const std::vector<Usual> usual = times.settle(shard_.workers(), [&](std::uint64_t site, std::vector<double>& all) {
    const double middle = quantile(all, 0.4);
    return Usual{remembered(site, middle), middle - quantile(all, 0.1)};
  });

  std::vector<NamedCharge> charges(operations.size());
  std::vector<Nanos> usual_times(operations.size(), -1);  // 0 if it is judged, but has no like
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (!judged(i)) continue;
    const Operation& operation = operations[i];
    if (outcomes[i].in_time && has_links(operation.communicator)) {
      accounts_.change(accounts_.open({Account::kTraffic, operation.communicator}),
                       [&](Account& traffic) { traffic.operations += operation.weighed(1); });
    }
    const Nanos transfer = outcomes[i].transfer();
    NamedCharge& charge = charges[i];
    usual_times[i] = 0;
    if (const std::uint64_t site = transfer_site(job_, operation, outcomes[i])) {
      const Usual& expected = usual[times.find(site)];
      usual_times[i] = std::max<Nanos>(to_nanos(expected.time), 1);
      const Nanos excess = transfer - to_nanos(expected.time);
      // A transfer's time also depends on which rank came last, by up to a third in a ring.
      const double least = std::max({as_real(threshold::kSmallestExcess), 4 * expected.noise, expected.time / 3});
      const bool notable = as_real(excess) > least && !some_rank_was_quick(layout, operation, expected.time + least);
      charge = {{Account::kGroup, operation.communicator, {}, site}, notable ? excess : 0};
      accounts_.change(accounts_.open(charge.account), [&](Account& group) {
        if (!outcomes[i].in_time) return;
        group.excess.add({outcomes[i].back.leave, notable ? excess : std::min(excess, threshold::kSmallestExcess - 1),
                          to_nanos(expected.time)});
        group.transfer_excess += Total{operation.weighed(charge.amount)} * operation.size;
      });
    }
    // A link that was slow from the start has no history to differ from, so its own excess stands in.
    const Charge trouble = trouble_[operation.communicator].value_or(Charge{});
    if (slowest[i].amount >= threshold::kSmallestExcess &&
        (trouble.amount > 0 || 4 * slowest[i].amount >= charge.amount)) {
      const Nanos least = trouble.amount > 0 ? std::min(slowest[i].amount, std::max<Nanos>(transfer, 0)) : 0;
      charge = {slowest[i].account, std::max(charge.amount, least)};
    } else if (trouble.amount > 0) {
      charge.account = accounts_[trouble.account];
    }
  }
  NetworkState state{.delays = std::vector<Delay>(operations.size()), .trouble = trouble_};
  find_delays(layout, outcomes, scratch, usual_times, charges, state.delays);
  find_waits_for_unseen(layout, outcomes, charges, state.delays);
  layout.spread(charges);
  layout.spread(state.delays);
  for (const NamedCharge& charge : charges) state.excess_transfers.push_back(accounts_.adopt(charge));
  return state;
}

}  // namespace nccl_skew
