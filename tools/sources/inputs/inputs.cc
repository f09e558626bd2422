#include "inputs.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <unordered_set>

#include "parallel/threads.h"
#include "sources/chunks/chunks.h"
#include "text/text_file.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

namespace fs = std::filesystem;

std::string read_head(TextFile& file) {
  std::string head(16384, '\0');
  head.resize(file.read(head));
  return head;
}

// A pickle starts with its process groups, and JSON with its entries.
bool is_flight_recorder(const std::string& head) {
  const auto has = [&](const char* word) { return contains(head, word); };
  if (head.starts_with('\x80')) return has("pg_config") || has("collective_seq_id");
  if (has("\"traceEvents\"") || has("\"distributedInfo\"")) return false;
  return has("\"collective_seq_id\"") || (has("\"pg_config\"") && (has("\"entries\"") || has("\"pg_status\"")));
}

bool is_inspector(const std::string& head) { return contains(head, "\"coll_perf\"") || contains(head, "\"p2p_perf\""); }

// Throws the reason why this is not a file of ours.
FileKind sniff(const std::string& path) {
  if (std::error_code error; fs::is_directory(path, error))
    throw Error("this folder may not be read, or lies more than {} deep", kMaxFolderDepth);
  TextFile file(path);
  const bool compressed = file.compressed();
  const std::string head = read_head(file);
  if (head.empty()) throw Error(compressed ? "the gzip data is empty or damaged" : "the file is empty");

  if (head.starts_with(kBundleMagic)) return FileKind::kBundle;
  const bool trace = head.starts_with(trace::kMagic) || (path.ends_with(".skew") && ChunkCursor(path).find_chunk());
  const bool nsight_report = head.starts_with("NVIDIA Tegra Profiler Report");
  if (trace || nsight_report || head.starts_with("SQLite format 3")) {
    if (compressed) throw Error("it has to be read in place; unpack it with gunzip first");
    return trace ? FileKind::kTrace : nsight_report ? FileKind::kNsightReport : FileKind::kSqlite;
  }
  if (is_flight_recorder(head)) return FileKind::kFlightRecorder;
  if (is_inspector(head)) return FileKind::kInspector;
  const std::size_t first = head.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && (head[first] == '{' || head[first] == '[')) return FileKind::kJson;
  if (contains(head, "nccl_bus_bandwidth"))
    throw Error("Inspector's Prometheus output has no single operations; record with NCCL_INSPECTOR_PROM_DUMP=0");
  throw Error(
      "not an nccl-skew trace, a PyTorch profiler trace, a Flight Recorder dump, an Inspector log, or an Nsight "
      "Systems "
      "report or its SQLite export");
}

bool looks_meant_for_us(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error) || path.ends_with(".skew") || path.ends_with(".json") ||
         path.ends_with(".json.gz") || path.ends_with(".sqlite") || path.ends_with(".skew.gz") ||
         path.ends_with(".nsys-rep") || path.ends_with(".prom");
}

struct Candidate {
  std::string path;
  bool named;
  std::string canonical;
  std::optional<FileKind> kind;
  std::string problem;  // why it has no kind
};

void examine(Candidate& file) {
  std::error_code ignored;
  file.canonical = fs::weakly_canonical(file.path, ignored);
  try {
    file.kind = sniff(file.path);
  } catch (const Error& error) {
    file.problem = fmt::format("{}: {}", file.path, error.what());
  }
}

}  // namespace

std::vector<std::string> files_under(const std::string& folder) {
  std::vector<std::string> found;
  std::error_code error;
  fs::recursive_directory_iterator at(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && at != fs::recursive_directory_iterator(); at.increment(error)) {
    std::error_code ignored;  // a dangling link
    if (at->is_directory(ignored) && (at.depth() >= kMaxFolderDepth || access(at->path().c_str(), R_OK | X_OK) != 0)) {
      at.disable_recursion_pending();
      found.push_back(at->path());
    }
    const std::string name = at->path().filename();
    if (at->is_regular_file(ignored) && !name.starts_with("._") && !name.starts_with(kHistoryName) &&
        !name.ends_with(".time"))
      found.push_back(at->path());
  }
  if (error) throw Error("{}: {}", folder, error.message());
  std::ranges::sort(found);
  return found;
}

std::string head_of(const std::string& path) {
  try {
    TextFile file(path);
    return read_head(file);
  } catch (const Error&) {
    return "";
  }
}

bool looks_like_trace(const std::string& head) {
  if (head.starts_with(trace::kMagic) || head.starts_with("SQLite format 3") || is_flight_recorder(head) ||
      is_inspector(head))
    return true;

  return std::ranges::any_of(
      std::array{"\"traceEvents\"", "\"deviceProperties\"", "\"schemaVersion\"", "\"distributedInfo\"", "\"cat\":"},
      [&](const char* key) { return contains(head, key); });
}

std::vector<Listed> list_inputs(const std::vector<std::string>& paths) {
  std::vector<Listed> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw Error("{}: {}", path, error.message());
    if (fs::is_directory(status)) {
      for (std::string& file : files_under(path)) files.push_back({std::move(file), false});
    } else if (fs::is_regular_file(status)) {
      files.push_back({path, true});
    } else {
      throw Error(path + ": not a file or a folder");
    }
  }
  return files;
}

Inputs identify(const std::vector<Listed>& files) {
  std::vector<Candidate> candidates;
  for (const auto& [path, named] : files) candidates.push_back({path, named});
  parallel_reads(candidates.size(), [&](std::size_t index) { examine(candidates[index]); });

  Inputs inputs;
  std::unordered_set<std::string_view> known;
  for (Candidate& file : candidates) {
    if (!known.insert(file.canonical).second) continue;
    if (file.kind) {
      inputs.files.push_back({std::move(file.path), *file.kind, file.named});
    } else if (file.named || looks_meant_for_us(file.path)) {
      inputs.warnings.push_back(std::move(file.problem));
    }
  }
  return inputs;
}

void leave_out_imports(Inputs& inputs) {
  std::erase_if(inputs.files, [&](const InputFile& file) {
    if (file.kind != FileKind::kTrace && (file.named || looks_like_trace(head_of(file.path))))
      inputs.warnings.push_back(file.path + ": left out, since it cannot be combined with nccl-skew's own traces");
    return file.kind != FileKind::kTrace;
  });
}

Inputs find_inputs(const std::vector<std::string>& paths) {
  Inputs inputs = identify(list_inputs(paths));
  if (inputs.files.empty())
    throw Error(inputs.warnings.empty() ? paths.front() + ": no traces in this folder" : inputs.warnings.front());
  return inputs;
}

}  // namespace nccl_skew
