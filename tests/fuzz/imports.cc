// Other tools' traces, as far as the calls that the analysis gets. A form feed starts another rank's PyTorch trace. An
// input that starts with CREATE is run as SQL, and the database is read as an Nsight export. Inspector's start with a
// header.
#include <sqlite3.h>

#include "fuzz.h"
#include "memory_file.h"
#include "sources/captures/captures.h"
#include "sources/inspector/inspector.h"
#include "sources/nsight/nsight.h"
#include "sources/pytorch/pytorch.h"
#include "util/error.h"

namespace {

using namespace nccl_skew;

class Checker final : public Intake {
 public:
  explicit Checker(const Job& job) : job_(job) {}

  void take(const Call& call) override {
    fuzz::require(call.rank < job_.ranks.size() && call.communicator < job_.communicators.size(),
                  "a visit is the job's");
    fuzz::require(
        job_.communicators[call.communicator].members.at(static_cast<std::size_t>(call.position)) == call.rank,
        "a rank is where its visit says");
  }
  void take(Index /*process*/, const trace::Transfer& /*transfer*/) override {}

 private:
  const Job& job_;
};

std::vector<Capture> read_database(const std::string& sql) {
  static const std::string path = "/dev/shm/nccl-skew-fuzz-" + std::to_string(getpid());
  sqlite3* database = nullptr;
  sqlite3_open(path.c_str(), &database);
  sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, 0);
  sqlite3_limit(database, SQLITE_LIMIT_LENGTH, 1 << 16);
  sqlite3_progress_handler(
      database, 100'000, [](void*) { return 1; }, nullptr);
  sqlite3_exec(database, sql.c_str(), nullptr, nullptr, nullptr);
  sqlite3_close(database);
  const std::unique_ptr<const char, int (*)(const char*)> remover(path.c_str(), unlink);
  return read_nsight_export(path);
}

std::vector<Capture> read_traces(std::string_view rest) {
  std::vector<Capture> captures;
  for (RankListPool lists; !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find('\f'));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    std::optional<Capture> capture = read_pytorch_trace(fuzz::memory_file(text), lists);
    // A job of a million ranks is right, and takes seconds here.
    if (capture && !capture->kernels.empty() && std::max(capture->world_size, capture->rank.value_or(0)) < 1000)
      captures.push_back(std::move(*capture));
  }
  return captures;
}

}  // namespace

FUZZ_TARGET {
  const std::string_view text = input.rest();
  try {
    std::vector<Capture> captures = text.starts_with("CREATE")      ? read_database(std::string(text))
                                    : text.starts_with("{\"header") ? read_inspector_log(fuzz::memory_file(text))
                                                                    : read_traces(text);
    std::erase_if(captures, [](const Capture& capture) {
      return std::ranges::any_of(capture.kernels,
                                 [](const Kernel& kernel) { return kernel.position >= 0 && kernel.group_size > 1000; });
    });
    if (captures.empty()) return;
    const std::unique_ptr<Source> source = open_captures(std::move(captures));
    Checker checker(source->job());
    Evidence evidence;
    source->advance({}, checker, evidence);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the one way to refuse
  }
}
