
#include <map>

#include "meter.h"
#include "model/recent_kernels.h"
#include "util/key_index.h"

namespace nccl_skew {
namespace {

class KernelMeter final : public Meter {
 public:
  explicit KernelMeter(const Shard& shard) : workers_(shard.workers()) {}

  void take(const Telemetry& item) override {
    const auto* activity = std::get_if<trace::KernelActivity>(&item.record);
    if (activity == nullptr) return;
    log_.dropped += activity->dropped;
    const auto name = [&](std::uint32_t position) {
      return intern(item.host,
                    position > 0 && position <= activity->names.size() ? activity->names[position - 1].text : "");
    };
    for (const trace::KernelRun& run : activity->runs) {
      if (const Index rank = item.rank_of(run.gpu); rank != kNobody)
        gpus_[rank].add({run, name(run.previous), name(run.longest)});
    }
  }

  void observe(const Layout& layout, std::span<const Outcome> outcomes) override {
    if (!workers_.any(!gpus_.empty())) return;
    const auto& operations = layout.operations();
    std::vector<char> timed(operations.size());
    // Only a rank that was late by its own doing has the reason just before its arrival.
    std::vector<Caused> caused(operations.size());
    for (std::size_t i = 0; i < operations.size(); ++i) {
      for (const Call& call : operations[i].calls) {
        if (call.usable() && call.kernel_end) timed[i] = 1;
        if (call.blame.culprit == call.blame.waited_for) caused[i][call.blame.culprit] += call.blame.arrival_jitter;
      }
    }
    layout.collect(timed, [](char& into, char more) { into = std::max(into, more); });
    layout.agree(caused, [](Caused& into, const Caused& more) {
      for (const auto& [rank, wait] : more) into[rank] += wait;
    });
    for (std::size_t i = 0; i < operations.size(); ++i)
      log_.timed += outcomes[i].wanted && timed[i] != 0 && layout.owns(operations[i]) ? 1 : 0;

    constexpr Nanos kLongestKernel = 60 * kSecond;
    for (auto& [rank, kernels] : gpus_) {
      for (const auto& [call, serial, i] : layout.calls_of(rank)) {
        if (outcomes[i].wanted && !operations[i].first) tally(kernels, log_.ranks[rank], *call, caused[i]);
      }
      for (const CallRef& ref : layout.calls_of(rank)) kernels.forget_before(ref.call->seen - kLongestKernel);
    }
  }

  void hand_in() override {
    workers_.hand_in_sum(log_.timed);
    workers_.hand_in_sum(log_.dropped);
    workers_.hand_in(log_.ranks);
  }

  void read(Measurements& measured) const override { measured.kernels = log_; }

 private:
  using Name = const std::string*;
  struct Run : trace::KernelRun {
    Name previous_name;
    Name longest_name;
  };

  using Caused = std::map<Index, Total>;  // an operation's wait, by culprit

  Name intern(Index host, const std::string& name) {
    constexpr std::size_t kMaxNames = 4096;  // of a host
    constexpr std::size_t kLongestName = 200;
    const std::string kept = name.substr(0, kLongestName);
    KeyIndex& known = names_by_host_[host];
    const std::uint64_t key = std::hash<std::string>()(kept);
    if (known.size() < kMaxNames) known.add(key);
    return &*names_.insert(known.find(key) != kNobody ? kept : "another kernel").first;
  }

  static void tally(const RecentKernels<Run>& kernels, KernelLog::Habits& habits, const Call& call,
                    const Caused& caused) {
    const Run* run = call.launched ? kernels.find(call) : kernels.find_in_graph(call);
    if (run == nullptr) return;
    habits.lengths[*run->longest_name].add(as_real(run->longest_length), 1);
    const auto wait = caused.find(call.rank);
    if (wait == caused.end()) return;
    KernelLog::Prelude& prelude = habits.late[{*run->longest_name, *run->previous_name}];
    prelude.length.add(as_real(run->longest_length), as_real(wait->second));
    prelude.idle.add(as_real(run->idle), as_real(wait->second));
  }

  Workers& workers_;
  std::map<Index, RecentKernels<Run>> gpus_;
  std::set<std::string> names_;
  std::map<Index, KeyIndex> names_by_host_;
  KernelLog log_;
};

}  // namespace

std::unique_ptr<Meter> make_kernel_meter(const Shard& shard) { return std::make_unique<KernelMeter>(shard); }

}  // namespace nccl_skew
