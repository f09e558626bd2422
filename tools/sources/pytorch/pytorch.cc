// PyTorch profiler traces: Chrome trace JSON, with NCCL's details in each kernel's `args` from PyTorch 2.2 on.
#include "pytorch.h"

#include <charconv>
#include <deque>
#include <map>
#include <unordered_map>

#include "json_salvage.h"
#include "text/format.h"
#include "util/error.h"
#include "values.h"

namespace nccl_skew {
namespace {

namespace json = simdjson::ondemand;
using namespace pytorch;

struct Span {
  Nanos start;
  Nanos end;
  std::int64_t thread;
  std::int64_t value;  // a step's number, or a call's function
};

// Spans of one kind do not overlap on a thread, and there are few threads.
const Span* span_around(const std::vector<Span>& spans, Nanos time, std::optional<std::int64_t> thread) {
  constexpr int kLookBack = 8;
  auto at = std::ranges::partition_point(spans, [&](const Span& span) { return span.start <= time; });
  for (int i = 0; i < kLookBack && at != spans.begin(); ++i) {
    --at;
    if (time <= at->end && at->thread == thread.value_or(at->thread)) return &*at;
  }
  return nullptr;
}

class TraceReader {
 public:
  TraceReader(const std::string& path, RankListPool& rank_lists) : rank_lists_(rank_lists) { capture_.path = path; }

  std::optional<Capture> read(JsonFile& file) {
    if (file.peek() == '[') {
      read_events(file);
      if (kernels_.empty()) return std::nullopt;
    } else if (file.peek() == '{') {
      file.read_members([&](const std::string& key) { read_top(key, file); });
    } else {
      throw Error("not valid JSON: it starts with neither `{` nor `[`");
    }
    if (!has_events_) return std::nullopt;
    if (!file.at_end()) throw Error("not valid JSON: more follows the end of the trace");
    finish();
    return std::move(capture_);
  }

  Capture salvage(TextFile& text) {
    constexpr std::array<std::string_view, 4> kKeys{"baseTimeNanoseconds", "host_name", "distributedInfo",
                                                    "deviceProperties"};
    const std::uint64_t broken = salvage_json(text, kKeys, [&](std::string_view key, Json value) {
      if (key.empty()) read_event(value.get_object());
      if (key == "baseTimeNanoseconds") capture_.base = integer(value);
      if (key == "host_name") capture_.host = text_of(value);
      if (key == "distributedInfo" && capture_.rank) throw Error("not valid JSON: more follows the end of the trace");
      if (key == "distributedInfo") read_placement(value);
      if (key == "deviceProperties") capture_.gpus_on_host = static_cast<std::int64_t>(value.count_elements().value());
    });
    capture_.bad_events = std::max<std::uint64_t>(capture_.bad_events + broken, 1);
    finish();
    return std::move(capture_);
  }

 private:
  struct Launch {
    std::int64_t correlation;
    Nanos time;
    std::int64_t thread;
  };
  struct Pending {
    Kernel kernel;
    std::int64_t device = 0;
  };

  void read_top(std::string_view key, JsonFile& file) {
    const char first = file.peek();
    if (key == "traceEvents" && first == '[') return read_events(file);
    if (key == "baseTimeNanoseconds") return file.read_whole([&](Json value) { read_base(value); });
    if (key == "host_name") return file.read_whole([&](Json value) { capture_.host = text_of(value); });
    if (key == "distributedInfo" && first == '{') return file.read_whole([&](Json value) { read_placement(value); });
    if (key != "deviceProperties" || first != '[') return file.skip();
    capture_.gpus_on_host = 0;
    file.read_items([&](Json /*gpu*/) { ++capture_.gpus_on_host; });
  }

  // Without it, this rank's clock would seem to be decades off.
  void read_base(Json value) {
    capture_.base = integer(value);
    if (!capture_.base && !value.is_null()) throw Error("its \"baseTimeNanoseconds\" is not a time");
  }

  void read_placement(Json value) {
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
      std::string description;
      std::vector<std::int64_t> ranks;
      for (json::field field : group.get_object()) {
        const std::string_view key = field.unescaped_key();
        if (key == "pg_name") name = text_of(field.value());
        if (key == "pg_desc") description = text_of(field.value());
        if (key == "ranks") ranks = rank_list(field.value());
      }
      groups_[name] = rank_lists_.share(std::move(ranks));
      capture_.descriptions[name] = description;
    }
  }

  void read_events(JsonFile& file) {
    has_events_ = true;
    file.read_items([this](Json event) {
      event.type() == json::json_type::object ? read_event(event.get_object()) : void(++capture_.bad_events);
    });
  }

  // Keys may come in any order, and few events matter. So numbers and `args` are read once the rest has shown that.
  void read_event(json::object event) {
    std::string_view category;
    std::string_view name;
    std::string_view ts;
    std::string_view dur;
    std::string_view tid;
    for (json::field field : event) {
      const json::raw_json_string key = field.key();
      if (key == "cat") category = text_of(field.value());
      if (key == "name") name = text_of(field.value());
      if (key == "ts") ts = field.value().raw_json_token();
      if (key == "dur") dur = field.value().raw_json_token();
      if (key == "tid") tid = field.value().raw_json_token();
    }
    constexpr std::string_view kStep = "ProfilerStep#";
    const auto is = [&](std::string_view kind) {
      return category.size() == kind.size() && lower_case(category) == kind;
    };
    const bool kernel = is("kernel");
    const auto function = kernel ? function_of_kernel(name) : std::nullopt;
    const bool launch = (is("cuda_runtime") || is("cuda_driver") || is("runtime")) &&
                        lower_case(name).find("launchkernel") != std::string::npos;
    const bool annotation = (name.starts_with(kStep) || name.starts_with("nccl:")) && !is("gpu_user_annotation");
    if (!kernel && !launch && !annotation) return;

    const std::optional<Nanos> start = scaled_number(ts, kMicrosecond);
    const std::optional<Nanos> length = scaled_number(dur, kMicrosecond);
    const std::int64_t thread = scaled_number(tid, 1).value_or(0);
    if (!start || !length) {
      ++capture_.bad_events;
      if (function) capture_.damage = fmt::format("the kernel {} has no usable \"ts\" and \"dur\"", name.substr(0, 60));
      return;
    }
    const Nanos end = *start + *length;
    if (kernel || launch) {
      Pending pending{{.start = *start, .end = end, .function = function.value_or(Function::kUnknown)}};
      event.reset();
      json::object arguments;
      if (event["args"].get(arguments) == simdjson::SUCCESS) read_arguments(arguments, pending);
      const std::int64_t correlation = pending.kernel.correlation;
      if (launch && correlation >= 0) launches_.push_back({correlation, *start, thread});
      if (kernel && !function && correlation >= 0)
        compute_.push_back({static_cast<std::uint64_t>(correlation), *start, end});
      if (function) kernels_.push_back(std::move(pending));
    } else if (std::int64_t step = 0; !name.starts_with(kStep)) {
      calls_.push_back({*start, end, thread, static_cast<std::int64_t>(function_of_call(name))});
    } else if (std::from_chars(name.data() + kStep.size(), name.data() + name.size(), step).ec == std::errc()) {
      steps_.push_back({*start, end, thread, step});
    }
  }

  void read_arguments(json::object arguments, Pending& pending) {
    Kernel& kernel = pending.kernel;
    std::uint64_t elements = 0;
    std::uint64_t width = 1;
    std::string_view description;
    for (json::field field : arguments) {
      const std::string_view key = field.unescaped_key();
      Json value = field.value();
      if (key == "correlation") pending.kernel.correlation = integer(value).value_or(-1);
      if (key == "stream") kernel.stream = integer(value).value_or(-1);
      if (key == "device") pending.device = integer(value).value_or(0);
      if (key == "Process Group Name") kernel.group = text_of(value);
      if (key == "Process Group Description") description = text_of(value);
      if (key == "Process Group Ranks") kernel.members = rank_lists_.share(rank_list(value));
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
    if (!description.empty()) capture_.descriptions[kernel.group] = description;
  }

  void finish() {
    for (auto* spans : {&steps_, &calls_}) std::ranges::sort(*spans, {}, &Span::start);
    std::unordered_map<std::int64_t, const Launch*> wanted;
    for (const Pending& pending : kernels_) wanted[pending.kernel.correlation] = nullptr;
    for (const Launch& launch : launches_) {
      if (const auto found = wanted.find(launch.correlation); found != wanted.end()) found->second = &launch;
    }
    capture_.kernels.reserve(kernels_.size());
    for (Pending& pending : kernels_) {
      Kernel& kernel = pending.kernel;
      const Launch* launch = wanted[pending.kernel.correlation];
      if (const Span* step = span_around(steps_, launch != nullptr ? launch->time : kernel.start, std::nullopt))
        kernel.step = step->value;
      if (launch != nullptr) {
        kernel.launched = launch->time;
        // Older traces name the call only in an annotation around the launch.
        const Span* call = span_around(calls_, launch->time, launch->thread);
        const bool vague = kernel.function == Function::kSendRecv || kernel.function == Function::kUnknown;
        if (call != nullptr && vague && call->value != 0) kernel.function = static_cast<Function>(call->value);
      }
      if (!kernel.members && groups_.contains(kernel.group)) kernel.members = groups_[kernel.group];
      capture_.device = pending.device;
      capture_.kernels.push_back(std::move(kernel));
    }
    find_kernel_inputs(capture_.kernels, std::move(compute_));
    shift_times(capture_, capture_.base.value_or(0));
    capture_.has_subgroups = std::ranges::any_of(
        groups_, [&](const auto& group) { return group.second && std::ssize(*group.second) < capture_.world_size; });
  }

  RankListPool& rank_lists_;
  Capture capture_;
  bool has_events_ = false;
  std::vector<Pending> kernels_;
  std::deque<Launch> launches_;  // of all kernels, since a launch may come before its kernel
  std::deque<ComputeLog::Kernel> compute_;
  std::vector<Span> steps_;
  std::vector<Span> calls_;
  std::map<std::string, RankList> groups_;
};

}  // namespace

// PyTorch copies names into its JSON unescaped, so one event may be no JSON. The file is then read again, more slowly.
std::optional<Capture> read_pytorch_trace(const std::string& path, RankListPool& rank_lists) {
  std::string cause;
  try {
    TextFile text(path);
    JsonFile file(text);
    std::optional<Capture> capture = TraceReader(path, rank_lists).read(file);
    if (capture && capture->kernels.empty() && !capture->damage.empty()) throw Error(capture->damage);
    return capture;
  } catch (const Error& error) {
    cause = error.what();
  } catch (const simdjson::simdjson_error& error) {
    cause = fmt::format("not valid JSON: {}", error.what());
  }
  TextFile text(path);
  Capture capture = TraceReader(path, rank_lists).salvage(text);
  if (capture.kernels.empty()) throw Error(cause);
  capture.damage = cause;
  return capture;
}

}  // namespace nccl_skew
