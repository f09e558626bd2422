#include "read_captures.h"

#include <filesystem>
#include <set>

#include "parallel/threads.h"
#include "sources/inspector/inspector.h"
#include "sources/nsight/nsight.h"
#include "sources/pytorch/pytorch.h"
#include "util/error.h"
#include "util/progress.h"

namespace nccl_skew {
namespace {

std::uint64_t size_of(const InputFile& file) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(file.path, error);
  return error ? 0 : size;
}

std::vector<Capture> captures_in(const InputFile& file, RankListPool& rank_lists) {
  if (file.kind == FileKind::kSqlite) return read_nsight_export(file.path);
  if (file.kind == FileKind::kNsightReport) return read_nsight_report(file.path);
  if (file.kind == FileKind::kInspector) return read_inspector_log(file.path);
  std::vector<Capture> captures;
  if (file.kind != FileKind::kJson) return captures;
  auto capture = read_pytorch_trace(file.path, rank_lists);
  if (!capture && file.named) throw Error("JSON, but not a PyTorch profiler trace: it has no \"traceEvents\"");
  if (capture && capture->kernels.empty())
    throw Error("this trace has no NCCL kernels; profile with ProfilerActivity.CUDA");
  if (capture) captures.push_back(std::move(*capture));
  return captures;
}

}  // namespace

std::vector<Capture> read_captures(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
  struct Outcome {
    std::vector<Capture> captures;
    std::string problem;
  };
  std::vector<Outcome> outcomes(files.size());
  RankListPool rank_lists;
  std::uint64_t bytes = 0;
  std::set<std::string> exported;  // reports that need not be again
  for (const InputFile& file : files) {
    bytes += size_of(file);
    if (file.kind == FileKind::kSqlite)
      exported.insert(std::filesystem::path(file.path).replace_extension(".nsys-rep"));
  }
  const ProgressTask task("importing", bytes);
  parallel_for(files.size(), [&](std::size_t index) {
    const InputFile& file = files[index];
    try {
      if (!exported.contains(file.path)) outcomes[index].captures = captures_in(file, rank_lists);
    } catch (const Error& error) {
      const bool likely_trace = file.kind != FileKind::kJson || contains(file.path, ".json");
      if (file.named || likely_trace) outcomes[index].problem = file.path + ": " + error.what();
    }
    if (file.kind != FileKind::kJson && file.kind != FileKind::kInspector) g_progress.done += size_of(file);
  });
  std::vector<Capture> captures;
  for (Outcome& outcome : outcomes) {
    for (Capture& capture : outcome.captures) captures.push_back(std::move(capture));
    if (!outcome.problem.empty()) problems.push_back(std::move(outcome.problem));
  }
  return captures;
}

}  // namespace nccl_skew
