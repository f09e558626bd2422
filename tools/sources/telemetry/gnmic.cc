#include "gnmic.h"

#include <simdjson.h>

#include <utility>

#include "text/format.h"
#include "util/error.h"
#include "util/numbers.h"

namespace nccl_skew {

namespace {

using Json = simdjson::dom::element;
using Object = simdjson::dom::object;

// gNMI's 64-bit numbers come as text in some encodings.
std::string text_of(const simdjson::simdjson_result<Json>& value) {
  Json found;
  if (value.get(found) != simdjson::SUCCESS) return {};
  return found.is_string()   ? std::string(found.get_string().value_unsafe())
         : found.is_number() ? simdjson::minify(found)
                             : "";
}

WallTime time_of(const simdjson::simdjson_result<Json>& value) {
  constexpr std::uint64_t kLatest = 4'000'000'000'000'000'000;
  return {static_cast<Nanos>(std::min(count_in(text_of(value)).value_or(0), kLatest))};
}

// Of "a/module:b", "b".
std::string last_element(std::string_view path) { return std::string(path.substr(path.find_last_of("/:") + 1)); }

// Takes the keys out of "interface[name=Ethernet1/1]/state".
std::string without_keys(std::string_view path, Keys& keys) {
  std::string bare;
  for (std::size_t open = 0; (open = path.find('[')) != std::string_view::npos;) {
    bare += path.substr(0, open);
    const std::string_view key = path.substr(open + 1, path.find(']', open) - open - 1);
    if (const std::size_t equals = key.find('='); equals != std::string_view::npos)
      keys.set(last_element(bare) + "_" + std::string(key.substr(0, equals)), key.substr(equals + 1));
    path.remove_prefix(std::min(open + key.size() + 2, path.size()));
  }
  return bare.append(path);
}

constexpr std::array<std::string_view, 2> kListKeys{"name", "interface-id"};

}  // namespace

class GnmicReader::Parser {
 public:
  explicit Parser(Samples& samples) : samples_(samples) {}

  // False if it does not begin with a whole document.
  bool parse(std::string& text) {
    text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
    simdjson::dom::document_stream documents;
    if (parser_.parse_many(text, text.size() + 64).get(documents) != simdjson::SUCCESS) return false;
    bool any = false;
    for (auto document : documents) {
      if (document.error() != simdjson::SUCCESS) break;
      take(document.value_unsafe());
      any = true;
    }
    return any;
  }

 private:
  friend class GnmicReader;

  void take(Json message) {
    if (simdjson::dom::array list; message.get(list) == simdjson::SUCCESS) {
      for (const Json item : list) take(item);
      return;
    }
    Keys keys;
    for (const char* name : {"source", "target"}) keys.set(name, text_of(message[name]));
    if (Object tags; message["tags"].get(tags) == simdjson::SUCCESS) {
      for (const auto [name, value] : tags) keys.set(name, text_of(Json(value)));
    }
    const WallTime received = time_of(message["recv-timestamp"]);
    at_ = received ? received : time_of(message["timestamp"]);
    if (!received && at_ && (arrivals_.empty() || arrivals_.back().source != keys.source))
      arrivals_.push_back({keys.source, at_});
    if (Object values; message["values"].get(values) == simdjson::SUCCESS) take_event(values, keys);
    if (simdjson::dom::array updates; message["updates"].get(updates) == simdjson::SUCCESS) {
      const std::string prefix = text_of(message["prefix"]);
      for (const Json update : updates) take_update(update, prefix, keys);
    }
  }

  void take_update(Json update, const std::string& prefix, Keys keys) {
    const std::string path = without_keys(prefix + "/" + text_of(update["Path"]) + text_of(update["path"]), keys);
    if (Object values; update["values"].get(values) == simdjson::SUCCESS) {
      for (const auto [name, value] : values) walk(value, path, keys);
    }
  }

  // A list within a value is flattened to "queue.0/name" and "queue.0/state/...".
  void take_event(Object values, const Keys& tagged) {
    std::map<std::string_view, Json> by_path;
    for (const auto [path, value] : values) by_path.emplace(path, value);
    for (const auto& [path, value] : by_path) {
      Keys keys = tagged;
      for (std::size_t dot = 0; (dot = path.find('.', dot + 1)) < kLongestPath;) {
        for (const std::string_view key : kListKeys) {
          const auto named = by_path.find(fmt::format("{}/{}", path.substr(0, path.find('/', dot)), key));
          if (named != by_path.end())
            keys.set(fmt::format("{}_{}", last_element(path.substr(0, dot)), key), text_of(Json(named->second)));
        }
      }
      walk(value, std::string(path), keys);
    }
  }

  void walk(Json value, const std::string& path, Keys keys) {
    if (path.size() > kLongestPath) return;
    if (simdjson::dom::array list; value.get(list) == simdjson::SUCCESS) {
      for (const Json item : list) walk(item, path, keys);
    } else if (Object members; value.get(members) == simdjson::SUCCESS) {
      for (const std::string_view key : kListKeys) {
        if (const std::string name = text_of(members[key]); !name.empty())
          keys.set(fmt::format("{}_{}", last_element(path), key), name);
      }
      for (const auto [name, member] : members) walk(member, fmt::format("{}/{}", path, name), keys);
    } else {
      samples_.add(keys, plain_name(path), at_, text_of(Json(value)));
    }
  }

  static constexpr std::size_t kLongestPath = 1024;
  Samples& samples_;
  simdjson::dom::parser parser_;
  WallTime at_;
  std::vector<Arrival> arrivals_;
};

GnmicReader::GnmicReader(Samples& samples) : parser_(std::make_unique<Parser>(samples)) {}
GnmicReader::~GnmicReader() = default;

// Only a document's own brackets stand at the start of a line, so one that was cut off spoils no other.
void GnmicReader::take_line(std::string_view line) {
  const bool opens = line.starts_with('{') || line.starts_with('[');
  if (opens) finish();
  if (pending_.empty() && line.find_first_of("{[") != line.find_first_not_of(" \t")) return;
  if (pending_.append(line).append("\n").size() > kLongestDocument) {
    pending_.clear();
    throw Error("a message is longer than the limit of {} MiB", kLongestDocument >> 20);
  }
  if ((opens || line.size() == 1) && (line.ends_with('}') || line.ends_with(']'))) finish();
}

void GnmicReader::finish() {
  std::string text = std::exchange(pending_, {});
  if (text.find('"') != std::string::npos && !parser_->parse(text)) ++damaged_;
}

std::vector<GnmicReader::Arrival> GnmicReader::take_arrivals() { return std::exchange(parser_->arrivals_, {}); }

std::map<std::string, Nanos> clock_errors_by_order(const std::vector<GnmicReader::Arrival>& arrivals) {
  constexpr std::size_t kFewestTurns = 5;
  std::map<std::string, std::vector<std::size_t>> turns;
  for (std::size_t i = 0; i < arrivals.size(); ++i) turns[arrivals[i].source].push_back(i);
  if (turns.empty()) return {};
  const auto& [reference, marks] =
      *std::ranges::max_element(turns, {}, [](const auto& own) { return own.second.size(); });
  std::map<std::string, std::vector<Nanos>> leads{{reference, std::vector<Nanos>(kFewestTurns)}};
  std::vector<Nanos> intervals;
  for (std::size_t turn = 1; turn < marks.size(); ++turn) {
    const WallTime before = arrivals[marks[turn - 1]].stamped;
    const Nanos interval = arrivals[marks[turn]].stamped - before;
    if (interval > 0) intervals.push_back(interval);
    for (std::size_t i = marks[turn - 1] + 1; i < marks[turn]; ++i)
      leads[arrivals[i].source].push_back(arrivals[i].stamped - (before + interval / 2));
  }
  std::map<std::string, Nanos> errors;
  std::vector<Nanos> all;
  for (const auto& [source, own] : leads) {
    if (own.size() >= kFewestTurns) all.push_back(errors[source] = median(own));
  }
  // The order says no more than which of the reference's messages one came between.
  const Nanos doubt = std::max(quantile(intervals, 0.9), kSecond);
  const Nanos centre = median(all);
  const auto agrees = [&](Nanos error) { return std::abs(error - centre) <= doubt; };
  if (2 * std::ranges::count_if(all, agrees) <= std::ssize(all)) return {};
  for (auto& [source, error] : errors) error = agrees(error) ? 0 : error - centre;
  return errors;
}

}  // namespace nccl_skew
