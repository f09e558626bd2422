#include "inspector.h"

#include <simdjson.h>

#include "nccl_skew/number.h"
#include "text/format.h"
#include "text/text_file.h"

namespace nccl_skew {

namespace {

using Json = simdjson::simdjson_result<simdjson::dom::element>;

constexpr std::size_t kLongestRecord = 1 << 20;
constexpr std::size_t kMostGpus = 4096;

// Microseconds stay within 64 bits as nanoseconds.
std::optional<std::int64_t> number(const Json& value) {
  constexpr double kLargest = 9e15;
  double read = -1;
  if (std::string_view text; value.get(text) == simdjson::SUCCESS) {
    read = as_real(parse_number<std::int64_t>(text).value_or(-1));
  } else if (value.get(read) != simdjson::SUCCESS) {
    return std::nullopt;
  }
  return read >= 0 && read < kLargest ? std::optional(static_cast<std::int64_t>(read)) : std::nullopt;
}

std::string text_of(const Json& value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? std::string(text.substr(0, 256)) : "";
}

Function function_of(const std::string& name) {
  for (auto code = Function::kAllReduce; code < Function::kSendRecv;
       code = static_cast<Function>(static_cast<int>(code) + 1)) {
    if (lower_case(name) == lower_case(name_of(code))) return code;
  }
  return Function::kUnknown;
}

// A verbose record has the host's time of each callback.
bool take_sightings(const Json& times, const std::string& prefix, Kernel& kernel) {
  simdjson::dom::array channels;
  if (times["kernel_events"].get(channels) != simdjson::SUCCESS) return false;
  Stretch seen{kMaxTime, 0};
  for (const simdjson::dom::element channel : channels) {
    const Nanos start = number(channel["kernel_start_ts"]).value_or(0) * kMicrosecond;
    if (start > 0) seen.begin = std::min(seen.begin, start);
    seen.end = std::max(seen.end, number(channel["kernel_stop_ts"]).value_or(0) * kMicrosecond);
  }
  if (seen.end < seen.begin) return false;
  // Both callbacks are late, and the length is the GPU's own.
  kernel.start = std::min(seen.begin, seen.end - (kernel.end - kernel.start));
  kernel.end = seen.end;
  if (const Nanos called = number(times[prefix + "_start_ts"]).value_or(0) * kMicrosecond; called > 0)
    kernel.launched = std::min(called, kernel.start);
  return true;
}

class Log {
 public:
  explicit Log(const std::string& path) : path_(path) {}

  // A record starts at the margin. Pretty-printing indents all but its last line.
  void take_line(std::string_view line) {
    if (line.starts_with('{')) finish_record();
    const bool belongs = line.starts_with('{') || (!record_.empty() && line.find_first_of(" \t}") == 0);
    if (belongs) record_ += line;
    if (record_.size() > kLongestRecord) throw Error("a record is longer than the limit of 1 MiB");
  }

  std::vector<Capture> finish() {
    finish_record();
    std::vector<Capture> captures = values_of(std::move(gpus_));
    if (captures.empty()) throw Error("no record of Inspector's in it is whole");
    captures.front().bad_events = damaged_;
    if (damaged_ > 0) captures.front().damage = "a record is cut short or lacks a field";
    return captures;
  }

 private:
  void finish_record() {
    if (!record_.empty() && !take(parser_.parse(record_))) ++damaged_;
    record_.clear();
  }

  bool take(const Json& record) {
    const std::string prefix = record["coll_perf"].error() == simdjson::SUCCESS ? "coll" : "p2p";
    const Json header = record["header"];
    const Json about = record["metadata"];
    const Json work = record[prefix + "_perf"];
    const std::string id = lower_case(text_of(header["id"]));
    Kernel kernel{
        .function = function_of(text_of(work[prefix])),
        .group_id =
            parse_number<std::uint64_t>(std::string_view(id).substr(id.starts_with("0x") ? 2 : 0), 16).value_or(0),
        .group_size = number(header["n_ranks"]).value_or(0),
        .position = number(header["rank"]).value_or(-1),
        .peer = number(work["p2p_peer"]).value_or(-1),
        .bytes = static_cast<std::uint64_t>(number(work[prefix + "_msg_size_bytes"]).value_or(0))};
    const auto sequence = number(work[prefix + "_sn"]);
    const auto length = number(work[prefix + "_exec_time_us"]);
    const auto written = number(about["dump_timestamp_us"]);
    if (!sequence || !length || !written || *length > *written || kernel.function == Function::kUnknown ||
        kernel.group_id == 0 || kernel.position < 0 || kernel.position >= kernel.group_size ||
        kernel.group_size > kMaxRanks)
      return false;
    // That is how long the host took to enqueue it.
    if (text_of(work[prefix + "_timing_source"]) == "collective_cpu") return true;
    kernel.group = format_id(kernel.group_id);
    kernel.sequence = *sequence;
    kernel.end = *written * kMicrosecond;
    kernel.start = kernel.end - *length * kMicrosecond;
    const bool sighted = take_sightings(work["event_trace_ts"], prefix, kernel);

    Capture& capture = capture_of(text_of(about["hostname"]), number(about["pid"]).value_or(0), kernel);
    if (!sighted) capture.timing = TimesKnown::kLengths;
    if (const std::string name = text_of(header["comm_name"]); name != "unknown")
      capture.descriptions[kernel.group] = name;
    capture.kernels.push_back(std::move(kernel));
    return true;
  }

  // A process that has several ranks of one communicator has as many GPUs.
  Capture& capture_of(const std::string& host, std::int64_t pid, const Kernel& kernel) {
    auto& held = positions_[{host, pid, kernel.group_id}];
    const std::int64_t device = held.try_emplace(kernel.position, held.size()).first->second;
    if (gpus_.size() > kMostGpus) throw Error("it has more than the limit of 4,096 GPUs");
    const auto [capture, fresh] = gpus_.try_emplace({host, pid, device});
    if (fresh)
      capture->second = {.path = path_, .host = host, .device = device, .pid = pid, .timing = TimesKnown::kSighted};
    return capture->second;
  }

  const std::string& path_;
  simdjson::dom::parser parser_;
  std::string record_;
  std::uint64_t damaged_ = 0;
  std::map<std::tuple<std::string, std::int64_t, std::uint64_t>, std::map<std::int64_t, std::int64_t>> positions_;
  std::map<std::tuple<std::string, std::int64_t, std::int64_t>, Capture> gpus_;
};

}  // namespace

std::vector<Capture> read_inspector_log(const std::string& path) {
  Log log(path);
  TextFile(path).for_each_line(kLongestRecord, [&](std::string_view line) { log.take_line(line); });
  return log.finish();
}

}  // namespace nccl_skew
