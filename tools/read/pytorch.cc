// PyTorch profiler traces: Chrome trace JSON, with NCCL's details in each kernel's `args` from PyTorch 2.2 on.
#include <fmt/core.h>
#include <simdjson.h>

#include <charconv>
#include <map>
#include <unordered_map>

#include "model/error.h"
#include "read/imported.h"
#include "read/json_file.h"

namespace nccl_skew {
namespace {

namespace json = simdjson::ondemand;
using Json = json::value;

constexpr int kMaxNesting = 64;

// The parser only walks what it is asked for, so the whole file's brackets are checked first.
void check_brackets(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted && c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if ((c == '{' || c == '[') && ++depth > kMaxNesting)
      throw Error(fmt::format("nested deeper than the limit of {} levels", kMaxNesting));
    if (c == '}' || c == ']') --depth;
  }
  if (depth > 0 || quoted) throw Error("the JSON is truncated");
}

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n\"");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n\"") - first + 1);
}

// Exact, since a double would lose the nanoseconds of a Unix time. Some writers quote their numbers.
std::optional<std::int64_t> scaled_number(Json value, int decimals) {
  const std::string_view text = trimmed(value.raw_json_token());
  long double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  number *= decimals == 3 ? 1000 : 1;
  if (!(std::abs(number) < 0x1p62L)) return std::nullopt;
  return std::llround(number);
}
std::optional<std::int64_t> integer(Json value) { return scaled_number(value, 0); }

std::string_view text_of(Json value) {
  std::string_view text;
  if (value.type() == json::json_type::number) return trimmed(value.raw_json_token());
  return value.get_string().get(text) == simdjson::SUCCESS ? text : "";
}

// "[0, 4, 8]" as text or as an array. Empty when PyTorch has shortened it with "...".
std::vector<std::int64_t> rank_list(Json value) {
  std::vector<std::int64_t> ranks;
  if (value.type() == json::json_type::array) {
    for (Json item : value.get_array()) ranks.push_back(integer(item).value_or(-1));
    return ranks;
  }
  const std::string_view text = text_of(value);
  if (text.find("...") != std::string_view::npos) return ranks;
  for (std::size_t at = text.find_first_of("0123456789"); at != std::string_view::npos;
       at = text.find_first_of("0123456789", at)) {
    at = static_cast<std::size_t>(
        std::from_chars(text.data() + at, text.data() + text.size(), ranks.emplace_back(-1)).ptr - text.data());
  }
  return ranks;
}

// PyTorch's many spellings: allreduce, _allgather_base, nccl:all_to_all, reduce_scatter_tensor_coalesced.
Function function_of_call(std::string_view spelled) {
  std::string name(spelled);
  std::erase(name, '_');
  for (const auto& [word, function] :
       std::initializer_list<std::pair<const char*, Function>>{{"allreduce", Function::kAllReduce},
                                                               {"barrier", Function::kAllReduce},
                                                               {"allgather", Function::kAllGather},
                                                               {"reducescatter", Function::kReduceScatter},
                                                               {"alltoall", Function::kAllToAll},
                                                               {"broadcast", Function::kBroadcast},
                                                               {"reduce", Function::kReduce},
                                                               {"gather", Function::kGather},
                                                               {"scatter", Function::kScatter},
                                                               {"send", Function::kSend},
                                                               {"recv", Function::kRecv}}) {
    if (name.find(word) != std::string::npos) return function;
  }
  return Function::kUnknown;
}

std::uint64_t width_of(std::string_view type) {
  if (type == "Double" || type == "Long") return 8;
  if (type == "Float" || type == "Int") return 4;
  return type == "Half" || type == "BFloat16" || type == "Short" ? 2 : 1;
}

struct Span {
  Nanos start;
  Nanos end;
  std::int64_t thread;
  std::int64_t value;  // a step's number, or a call's function
};

// Spans of one kind do not overlap on a thread, and there are few threads.
const Span* span_around(const std::vector<Span>& spans, Nanos time, std::optional<std::int64_t> thread) {
  constexpr int kLookBack = 8;
  auto at = std::partition_point(spans.begin(), spans.end(), [&](const Span& span) { return span.start <= time; });
  for (int i = 0; i < kLookBack && at != spans.begin(); ++i) {
    --at;
    if (time <= at->end && at->thread == thread.value_or(at->thread)) return &*at;
  }
  return nullptr;
}

class TraceReader {
 public:
  explicit TraceReader(const std::string& path) { capture_.path = path; }

  std::optional<Capture> read(json::document& document) {
    if (document.type() == json::json_type::array) {
      read_events(document.get_array());
      if (kernels_.empty()) return std::nullopt;
    } else {
      for (json::field field : document.get_object()) read_top(field.unescaped_key(), field.value());
    }
    if (!has_events_) return std::nullopt;
    finish();
    return std::move(capture_);
  }

 private:
  struct Launch {
    Nanos time;
    std::int64_t thread;
  };
  struct Pending {
    Kernel kernel;
    std::int64_t correlation = -1;
    std::int64_t device = 0;
  };

  void read_top(std::string_view key, Json value) {
    const json::json_type type = value.type();
    if (key == "traceEvents" && type == json::json_type::array) read_events(value.get_array());
    if (key == "baseTimeNanoseconds") base_ = integer(value).value_or(0);
    if (key == "host_name") capture_.host = text_of(value);
    if (key == "deviceProperties" && type == json::json_type::array)
      capture_.gpus_on_host = static_cast<std::int64_t>(value.count_elements().value());
    if (key != "distributedInfo" || type != json::json_type::object) return;
    for (json::field field : value.get_object()) {
      const std::string_view name = field.unescaped_key();
      if (name == "rank") capture_.rank = integer(field.value());
      if (name == "world_size") capture_.world_size = integer(field.value()).value_or(0);
      if (name == "pg_config" && field.value().type() == json::json_type::array) read_groups(field.value().get_array());
    }
  }

  void read_groups(json::array groups) {
    for (Json group : groups) {
      if (group.type() != json::json_type::object) continue;
      std::string name;
      std::vector<std::int64_t> ranks;
      for (json::field field : group.get_object()) {
        const std::string_view key = field.unescaped_key();
        if (key == "pg_name") name = text_of(field.value());
        if (key == "ranks") ranks = rank_list(field.value());
      }
      groups_[name] = std::move(ranks);
    }
  }

  void read_events(json::array events) {
    has_events_ = true;
    for (Json event : events) {
      if (event.type() == json::json_type::object) read_event(event.get_object());
    }
  }

  // Keys may come in any order, so `args` is looked up once the rest has shown that the event matters.
  void read_event(json::object event) {
    std::string_view category;
    std::string_view name;
    std::optional<Nanos> start;
    std::optional<Nanos> length;
    std::int64_t thread = 0;
    for (json::field field : event) {
      const json::raw_json_string key = field.key();
      if (key == "cat") category = text_of(field.value());
      if (key == "name") name = text_of(field.value());
      if (key == "ts") start = scaled_number(field.value(), 3);
      if (key == "dur") length = scaled_number(field.value(), 3);
      if (key == "tid") thread = integer(field.value()).value_or(0);
    }
    const auto function = category == "kernel" || category == "Kernel" ? function_of_kernel(name) : std::nullopt;
    if (function && (!start || !length))
      throw Error(fmt::format("the kernel {} has no usable \"ts\" and \"dur\"", name.substr(0, 60)));
    if (!start || !length) return;
    const bool launch = (category == "cuda_runtime" || category == "cuda_driver" || category == "Runtime") &&
                        name.find("LaunchKernel") != std::string_view::npos;
    if (function || launch) {
      Pending pending{{.start = *start, .end = *start + *length, .function = function.value_or(Function::kUnknown)}};
      event.reset();
      json::object arguments;
      if (event["args"].get(arguments) == simdjson::SUCCESS) read_arguments(arguments, pending);
      if (launch && pending.correlation >= 0) launches_[pending.correlation] = {*start, thread};
      if (function) kernels_.push_back(std::move(pending));
    } else if (category != "gpu_user_annotation") {
      constexpr std::string_view kStep = "ProfilerStep#";
      std::int64_t step = 0;
      if (name.starts_with(kStep) &&
          std::from_chars(name.data() + kStep.size(), name.data() + name.size(), step).ec == std::errc()) {
        steps_.push_back({*start, *start + *length, thread, step});
      }
      if (name.starts_with("nccl:"))
        calls_.push_back({*start, *start + *length, thread, static_cast<std::int64_t>(function_of_call(name))});
    }
  }

  static void read_arguments(json::object arguments, Pending& pending) {
    Kernel& kernel = pending.kernel;
    std::uint64_t elements = 0;
    std::uint64_t width = 1;
    for (json::field field : arguments) {
      const std::string_view key = field.unescaped_key();
      Json value = field.value();
      if (key == "correlation") pending.correlation = integer(value).value_or(-1);
      if (key == "device") pending.device = integer(value).value_or(0);
      if (key == "Process Group Name") kernel.group = text_of(value);
      if (key == "Process Group Ranks") kernel.members = rank_list(value);
      if (key == "Group size") kernel.group_size = integer(value).value_or(0);
      if (key == "Src Rank" || key == "Dst Rank") kernel.peer = std::max(kernel.peer, integer(value).value_or(-1));
      if (key == "In msg nelems") elements = static_cast<std::uint64_t>(integer(value).value_or(0));
      if (key == "dtype") width = width_of(text_of(value));
      if (const auto sequence = key == "Seq" ? integer(value) : std::nullopt; sequence && *sequence >= 0)
        kernel.sequence = *sequence;
      if (const Function called = key == "Collective name" ? function_of_call(text_of(value)) : Function::kUnknown;
          called != Function::kUnknown)
        kernel.function = called;
    }
    kernel.bytes = elements * width;
  }

  void finish() {
    for (auto* spans : {&steps_, &calls_})
      std::sort(spans->begin(), spans->end(), [](const Span& a, const Span& b) { return a.start < b.start; });
    for (Pending& pending : kernels_) {
      Kernel& kernel = pending.kernel;
      const auto launch = launches_.find(pending.correlation);
      const bool launched = launch != launches_.end();
      if (const Span* step = span_around(steps_, launched ? launch->second.time : kernel.start, std::nullopt))
        kernel.step = step->value;
      if (launched) {
        kernel.launched = wrapping_add(base_, launch->second.time);
        // Older traces name the call only in an annotation around the launch.
        const Span* call = span_around(calls_, launch->second.time, launch->second.thread);
        const bool vague = kernel.function == Function::kSendRecv || kernel.function == Function::kUnknown;
        if (call != nullptr && vague && call->value != 0) kernel.function = static_cast<Function>(call->value);
      }
      if (kernel.members.empty() && groups_.contains(kernel.group)) kernel.members = groups_[kernel.group];
      kernel.start = wrapping_add(base_, kernel.start);
      kernel.end = wrapping_add(base_, kernel.end);
      capture_.device = pending.device;
      capture_.kernels.push_back(std::move(kernel));
    }
  }

  Capture capture_;
  bool has_events_ = false;
  Nanos base_ = 0;
  std::vector<Pending> kernels_;
  std::unordered_map<std::int64_t, Launch> launches_;
  std::vector<Span> steps_;
  std::vector<Span> calls_;
  std::map<std::string, std::vector<std::int64_t>> groups_;
};

}  // namespace

std::optional<Capture> read_pytorch_trace(const std::string& path) {
  try {
    std::string text = load_json_text(path, simdjson::SIMDJSON_PADDING);
    check_brackets(text);
    // PyTorch copies names into its JSON as they are, so one stray byte in an operator's name must not lose the trace.
    if (!simdjson::validate_utf8(text))
      std::replace_if(
          text.begin(), text.end(), [](char c) { return static_cast<unsigned char>(c) >= 0x80; }, '?');
    json::parser parser;
    json::document document = parser.iterate(text.data(), text.size(), text.capacity());
    return TraceReader(path).read(document);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  } catch (const simdjson::simdjson_error& error) {
    throw Error(fmt::format("{}: not valid JSON: {}", path, error.what()));
  }
}

}  // namespace nccl_skew
