#include "prometheus.h"

#include <fcntl.h>
#include <simdjson.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "nccl_skew/file.h"
#include "text/format.h"
#include "text/text_file.h"
#include "util/argv.h"
#include "util/numbers.h"

namespace nccl_skew {

namespace {

constexpr std::size_t kLargestAnswer = std::size_t{1} << 30;

// The answer's body, or what curl has to say. No redirection is followed.
std::string fetch(const std::string& url, const std::vector<std::string>& parameters, Nanos patience) {
  std::vector<std::string> command{"curl",
                                   "--disable",
                                   "--silent",
                                   "--show-error",
                                   "--stderr",
                                   "-",
                                   "--globoff",
                                   "--get",
                                   "--netrc-optional",
                                   "--proto",
                                   "=http,https",
                                   "--max-time",
                                   std::to_string(patience / kSecond),
                                   "--url",
                                   url};
  for (const std::string& parameter : parameters) command.insert(command.end(), {"--data-urlencode", parameter});
  const std::vector<char*> words = pointers_to(command);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error(error_text(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  const auto end_child = [](const pid_t* pid) {
    kill(*pid, SIGKILL);
    waitpid(*pid, nullptr, 0);
  };
  const std::unique_ptr<pid_t, decltype(end_child)> running(error == 0 ? &child : nullptr);
  TextFile answer(ends[0]);
  if (error != 0) throw cannot("run", "curl", error);
  return answer.read_all(kLargestAnswer);
}

void take_series(simdjson::dom::element series, Samples& samples) {
  simdjson::dom::object labels;
  simdjson::dom::array values;
  if (series["metric"].get(labels) != simdjson::SUCCESS || series["values"].get(values) != simdjson::SUCCESS) return;
  Keys keys;
  std::map<std::string, std::string_view> texts;
  for (const auto [name, value] : labels) {
    if (value.is_string()) keys.set(name, texts[plain_name(name)] = value.get_string().value_unsafe());
  }
  const std::string path = plain_name(texts["__name__"]);
  // A text's metric is 1, with the text in a label that has the leaf's name.
  const auto text =
      std::ranges::find_if(texts, [&](const auto& label) { return path.ends_with("state_" + label.first); });
  for (const simdjson::dom::element pair : values) {
    double seconds = 0;
    std::string_view value;
    if (pair.at(0).get(seconds) != simdjson::SUCCESS || pair.at(1).get(value) != simdjson::SUCCESS) continue;
    const WallTime at{std::llround(std::clamp(seconds, 0.0, 4e9) * 1e3) * kMillisecond};
    samples.add(keys, path, at, text != texts.end() ? text->second : value);
  }
}

}  // namespace

bool is_url(std::string_view place) {
  const std::string start = lower_case(place.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

std::string shown_url(const std::string& url) {
  const std::size_t host = url.find("//") + 2;
  const std::size_t at = url.rfind('@');
  return at == std::string::npos ? url : url.substr(0, host) + url.substr(at + 1);
}

void ask_prometheus(const std::string& url, WallTime from, WallTime to, Nanos patience, Samples& samples) {
  constexpr Nanos kLongestRaw = 1800 * kSecond;
  constexpr Nanos kSteps = 1024;
  // What a browser shows, or the API itself, may have been pasted.
  std::string base = url.substr(0, url.find_first_of("?#"));
  for (const std::string_view tail : {"/", "/graph", "/query", "/query_range", "/api/v1"}) {
    if (base.ends_with(tail)) base.erase(base.rfind(tail));
  }
  const std::string query = fmt::format(R"(query={{__name__=~"{}"}})", known_paths_pattern());
  const Nanos end = to.ns / kSecond + 1;
  const Nanos length = (to - from) / kSecond + 2;
  std::string answer = to - from <= kLongestRaw
                           ? fetch(base + "/api/v1/query",
                                   {fmt::format("{}[{}s]", query, length), fmt::format("time={}", end)}, patience)
                           : fetch(base + "/api/v1/query_range",
                                   {query, fmt::format("start={}", end - length), fmt::format("end={}", end),
                                    fmt::format("step={}", length / kSteps + 1)},
                                   patience);
  simdjson::dom::parser parser;
  const auto document = parser.parse(answer);
  simdjson::dom::array result;
  if (document["data"]["result"].get(result) != simdjson::SUCCESS) {
    std::string_view said = answer;
    std::ignore = document["error"].get(said);
    throw Error("no answer of Prometheus's: {}", said.substr(0, std::min<std::size_t>(said.find('\n'), 200)));
  }
  for (const simdjson::dom::element series : result) take_series(series, samples);
}

}  // namespace nccl_skew
