#include "log_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "text/text_file.h"

namespace nccl_skew::timesync {
namespace {

using namespace std::string_view_literals;

void refuse_other_kinds(std::string_view head) {
  if (head.starts_with("LPKSHHRH"))
    throw UnreadableLog("a binary journal; pipe `journalctl --file FILE` to `nccl-skew clock -`");
  for (const auto& [magic, program] : {std::pair{"\xfd"
                                                 "7zXZ"sv,
                                                 "xzcat"},
                                       {"\x28\xb5\x2f\xfd"sv, "zstdcat"},
                                       {"BZh9"sv, "bzcat"},
                                       {"PK\3\4"sv, "unzip -p"}}) {
    if (head.starts_with(magic))
      throw UnreadableLog(fmt::format("only gzip is unpacked; pipe `{} FILE` to `nccl-skew clock -`", program));
  }
}

// Terminals' recordings and `journalctl` on a terminal keep their colours.
void remove_colours(std::string& line) {
  std::size_t kept = line.find("\x1b[");
  if (kept == std::string::npos) return;
  for (std::size_t at = kept; at < line.size(); ++at) {
    if (line.compare(at, 2, "\x1b[") == 0) {
      at = std::min(line.find_first_not_of("0123456789;?", at + 2), line.size());
    } else {
      line[kept++] = line[at];
    }
  }
  line.resize(kept);
}

}  // namespace

void LineSplitter::add(std::string_view bytes) {
  if (!std::exchange(started_, true)) refuse_other_kinds(bytes);
  while (!bytes.empty()) {
    // A crash leaves zeros in a log.
    const auto* const end = std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r' || c == 0; });
    if (line_.size() <= kMaxLogLine) line_.append(bytes.begin(), end);
    if (end != bytes.begin()) after_return_ = false;
    if (end == bytes.end()) return;
    if (*end == '\r' || (*end == '\n' && !after_return_)) end_line();
    if (*end != 0) after_return_ = *end == '\r';
    bytes = {end + 1, bytes.end()};
  }
}

void LineSplitter::end_line() {
  if (line_.size() > kMaxLogLine) {
    line_.clear();
    logs_.skip_long_line();
  }
  remove_colours(line_);
  // A log that was pasted from a web page has no-break spaces.
  for (std::size_t at = 0; (at = line_.find("\xc2\xa0", at)) != std::string::npos;) line_.replace(at, 2, " ");
  // Past byte-order marks, which concatenated files have in the middle too.
  const std::string_view line(line_.data(), line_.find_last_not_of(" \t") + 1);
  logs_.add_line(line.substr(std::min(line.find_first_not_of(" \t\xef\xbb\xbf\xff\xfe"), line.size())));
  line_.clear();
}

bool read_log(const std::string& path, LogCollector& logs) {
  const std::string name = path == "-" ? "standard input" : path;
  std::optional<TextFile> file;
  LineSplitter lines(logs);
  std::string damage;
  try {
    logs.begin_file(name, (path == "-" ? file.emplace(dup(STDIN_FILENO)) : file.emplace(path)).modified());
    std::string block(std::size_t{1} << 18, '\0');
    while (const std::size_t size = file->read(block)) lines.add({block.data(), size});
  } catch (const UnreadableLog& error) {
    throw UnreadableLog(name + ": " + error.what());
  } catch (const Error& error) {
    damage = name + ": " + error.what();
    if (!file) throw UnreadableLog(damage);
  }
  lines.finish();
  const bool useful = logs.end_file();
  if (damage.empty()) return useful;
  if (!useful) throw UnreadableLog(damage);
  logs.warn(damage + "; what came before that is used");
  return true;
}

}  // namespace nccl_skew::timesync
