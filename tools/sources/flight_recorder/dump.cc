#include "dump.h"

#include <filesystem>
#include <utility>

#include "document.h"
#include "nccl_skew/number.h"
#include "text/format.h"
#include "text/text_file.h"
#include "util/numbers.h"

namespace nccl_skew::flight_recorder {

namespace {

using Value = Document::Value;

constexpr std::size_t kMaxBytes = std::size_t{256} << 20;
constexpr std::size_t kMaxEntries = 1 << 20;
constexpr std::size_t kMaxGroups = 4096;
constexpr std::size_t kMaxItems = 256;  // that are looked at, of an entry's fields, tensors and frames
constexpr std::size_t kMaxDimensions = 16;
constexpr std::size_t kLongestText = 200;
constexpr std::size_t kFinishedKept = 64;  // of a group

std::string_view brief(const Value& value) { return std::string_view(value.text).substr(0, kLongestText); }

// A dump does not hold its rank. PyTorch puts that at the end of the file's name.
std::int64_t rank_in_name(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  const std::size_t last = name.find_last_of("0123456789");
  const std::size_t first = name.find_last_not_of("0123456789", last) + 1;
  const auto rank =
      last == std::string::npos ? std::nullopt : parse_number<std::int64_t>(name.substr(first, last + 1 - first));
  if (!rank || *rank >= kMaxRanks) throw Error("a Flight Recorder dump's name must end in its rank, as in trace_3");
  return *rank;
}

// "[0, 4, 8]", or a list.
std::vector<std::int64_t> ranks_in(const Value& listed) {
  std::vector<std::int64_t> ranks = pytorch::ranks_in_text(listed.text);
  for (const Value* item : listed.items) ranks.push_back(item->number.value_or(-1));
  if (std::ssize(ranks) > kMaxRanks ||
      std::ranges::any_of(ranks, [](std::int64_t rank) { return rank < 0 || rank >= kMaxRanks; }))
    throw Error("a process group has a rank beyond the limit of 1,048,576");
  return ranks;
}

std::optional<std::uint64_t> bytes_of(const Value& sizes, const Value& types) {
  if (sizes.items.empty() || sizes.items.size() > kMaxItems) return std::nullopt;
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < sizes.items.size(); ++i) {
    if (types.at(i).text.empty() || sizes.at(i).items.size() > kMaxDimensions) return std::nullopt;
    std::uint64_t own = pytorch::width_of(types.at(i).text);
    for (const Value* length : sizes.at(i).items) {
      if (!length->number) return std::nullopt;
      own *= static_cast<std::uint64_t>(*length->number);
    }
    bytes += own;
  }
  return bytes;
}

// The innermost frame that is not PyTorch's.
std::string site_of(const Value& frames) {
  for (const Value* frame : at_most(frames.items, kMaxItems)) {
    if (frame->items.size() > kMaxItems) break;
    const std::string_view whole = (*frame)["filename"].text;
    const std::string_view file = whole.substr(whole.size() - std::min(whole.size(), kLongestText));
    if (!contains(file, "/torch/") && !file.empty())
      return fmt::format("{}:{} ({})", file, (*frame)["line"].number.value_or(0), brief((*frame)["name"]));
  }
  return "";
}

// Its name is such as "nccl:all_reduce", "nccl:send 0->1" or "nccl:recv 1<-0".
Entry entry_of(const Value& from, std::uint64_t order) {
  const std::string_view name = brief(from["profiling_name"]);
  const std::string state = lower_case(brief(from["state"]));
  Entry entry{.order = order,
              .sequence = static_cast<std::uint64_t>(from["collective_seq_id"].number.value_or(0)),
              .function = pytorch::function_of_call(name),
              .started = state == "started",
              .finished = state == "completed" || from["retired"].number.value_or(0) != 0,
              .created = {from["time_created_ns"].number.value_or(0)}};
  using enum Function;
  if (is_message(entry.function))
    entry.peer = parse_number<std::int32_t>(name.substr(name.find_last_of("->") + 1)).value_or(-1);
  const bool by_output = entry.function == kAllGather || entry.function == kRecv;
  const bool uneven = entry.function == kAllToAll || entry.function == kGather || entry.function == kScatter ||
                      entry.function == kUnknown || name.ends_with("_v") || name.ends_with("coalesced");
  const Value& types = from[by_output ? "output_dtypes" : "input_dtypes"];
  if (!uneven) entry.bytes = bytes_of(from[by_output ? "output_sizes" : "input_sizes"], types);
  entry.type = brief(types.at(0));
  if (!entry.finished) entry.site = site_of(from["frames"]);
  return entry;
}

// A batch's calls come first, and are never updated. An entry named "coalesced" follows, and has their state.
void close_batch(std::vector<Entry>& entries, std::size_t first, const Entry& end) {
  for (Entry& entry : std::span(entries).subspan(first)) {
    std::tie(entry.order, entry.started, entry.finished) = std::tie(end.order, end.started, end.finished);
    if (!is_message(entry.function)) entry.bytes.reset();
  }
  if (!is_message(entries[first].function)) entries.resize(first + 1);
}

void read_entries(const Value& all, Dump& dump) {
  if (all.items.size() > kMaxEntries) throw Error("it has more than the limit of 1,048,576 entries");
  struct Batch {
    std::optional<std::pair<std::uint64_t, std::int64_t>> numbers;
    std::size_t first = 0;
  };
  std::map<std::string, Batch> batches;  // by group
  for (std::uint64_t order = 0; const Value* from : all.items) {
    if (from->items.size() > kMaxItems || !(*from)["collective_seq_id"].number ||
        brief((*from)["profiling_name"]).find(':') == std::string::npos)
      throw Error("an entry has no collective_seq_id or no call's name: it is damaged, or of an old PyTorch");
    const std::string group(brief((*from)["process_group"].at(0)));
    std::vector<Entry>& entries = dump.groups[group].entries;
    if (dump.groups.size() > kMaxGroups) throw Error("it has more than the limit of 4,096 process groups");
    dump.groups[group].description = brief((*from)["process_group"].at(1));
    Entry entry = entry_of(*from, order++);
    dump.shows_starts = dump.shows_starts || entry.started;
    const std::pair numbers(entry.sequence, (*from)["p2p_seq_id"].number.value_or(0));
    Batch& batch = batches[group];
    if (batch.numbers != numbers) batch = {numbers, entries.size()};
    if (batch.first < entries.size() && brief((*from)["profiling_name"]).ends_with("coalesced")) {
      close_batch(entries, std::exchange(batch, {}).first, entry);
    } else {
      entries.push_back(std::move(entry));
    }
  }
}

void forget_the_old(std::vector<Entry>& entries) {
  auto surplus = std::ranges::count(entries, true, &Entry::finished) - static_cast<std::ptrdiff_t>(kFinishedKept);
  std::erase_if(entries, [&](const Entry& entry) { return entry.finished && surplus-- > 0; });
  entries.shrink_to_fit();
}

}  // namespace

Dump read_dump(const std::string& path, RankListPool& rank_lists) {
  Dump dump{.rank = rank_in_name(path)};
  const Document document(TextFile(path).read_all(kMaxBytes));
  const Value& configs = document.root()["pg_config"];
  if (configs.items.size() > 2 * kMaxGroups) throw Error("it has more than the limit of 4,096 process groups");
  read_entries(document.root()["entries"], dump);
  for (auto& [name, group] : dump.groups) forget_the_old(group.entries);
  std::size_t listed = 0;
  for (std::size_t i = 0; i + 1 < configs.items.size(); i += 2) {
    if (configs.at(i + 1).items.size() > kMaxItems) continue;
    const Value& members = configs.at(i + 1)["ranks"];
    listed += members.text.size() + members.items.size();
    if (listed > kMaxBytes) throw Error("its process groups are too large");
    std::vector<std::int64_t> ranks = ranks_in(members);
    for (const std::int64_t rank : ranks) dump.world_size = std::max(dump.world_size, rank + 1);
    // Gloo names none, and lists only its newest.
    if (const std::string name(brief(configs.at(i))); !name.empty())
      dump.groups[name].members = rank_lists.share(std::move(ranks));
  }
  return dump;
}

}  // namespace nccl_skew::flight_recorder
