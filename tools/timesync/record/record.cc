#include "record.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "nccl_skew/number.h"
#include "text/format.h"
#include "text/host_list.h"
#include "text/text_file.h"

namespace nccl_skew::timesync {

namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kEntriesInAFile = 720;  // an hour
constexpr std::size_t kLargestFile = 64 << 20;

bool can_name_a_record(const std::string& host) { return is_plain_name(host) && host.size() <= 250; }

Place first_in(const std::string& path) {
  const std::string name = fs::path(path).filename();
  std::string_view rest = name;
  const std::int64_t chain = take_number<std::int64_t>(rest).value_or(0);
  rest.remove_prefix(std::min<std::size_t>(1, rest.size()));
  return {chain, take_number<std::int64_t>(rest).value_or(0)};
}

std::string text_of(const std::string& path) {
  return naming(path, [&] { return access(path.c_str(), F_OK) == 0 ? TextFile(path).read_all(kLargestFile) : ""; });
}

void write_to(const std::string& path, int flags, std::string_view text, bool sync) {
  std::error_code ignored;
  fs::create_directories(fs::path(path).parent_path(), ignored);
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | flags, 0644));
  const off_t size = file ? lseek(file.get(), 0, SEEK_END) : -1;
  errno = file ? ENOSPC : errno;
  if (file && write(file.get(), text.data(), text.size()) == std::ssize(text) && (!sync || fdatasync(file.get()) == 0))
    return;
  const std::string cause = error_text(errno);
  if (size >= 0) std::ignore = ftruncate(file.get(), size);
  throw Error("cannot write {}: {}", path, cause);
}

}  // namespace

HostRecord::HostRecord(std::string root, std::string host, std::string keys_folder)
    : root_(std::move(root)),
      host_(std::move(host)),
      keys_folder_(keys_folder.empty() ? root_ + "/time-keys" : std::move(keys_folder)) {
  if (!can_name_a_record(host_)) throw Error("\"{}\" is no plain host name", host_.substr(0, 300));
}

std::vector<HostRecord> HostRecord::all_in(const std::string& root, const std::string& keys_folder) {
  std::error_code error;
  const fs::path whole = fs::canonical(root, error);
  const std::string top =
      whole.filename() == "time" && !fs::exists(whole / "time", error) ? whole.parent_path().string() : root;
  std::vector<std::string> hosts = list_directory(top + "/time");
  for (const std::string& name : list_directory(keys_folder.empty() ? top + "/time-keys" : keys_folder)) {
    if (name.ends_with(".pub")) hosts.push_back(name.substr(0, name.size() - 4));
  }
  sort_unique(hosts);
  std::vector<HostRecord> records;
  for (const std::string& host : hosts) {
    if (!can_name_a_record(host)) continue;
    if (HostRecord record(top, host, keys_folder); record.is_enrolled() || !record.files().empty())
      records.push_back(std::move(record));
  }
  return records;
}

std::string HostRecord::folder() const { return root_ + "/time/" + host_; }
std::string HostRecord::keys_path() const { return keys_folder_ + "/" + host_ + ".pub"; }
bool HostRecord::is_enrolled() const { return access(keys_path().c_str(), F_OK) == 0; }
void HostRecord::enrol(const std::string& key) const { write_to(keys_path(), O_EXCL, key + "\n", true); }
std::string HostRecord::rotations() const { return text_of(folder() + "/rotations"); }

Keyring HostRecord::keyring(std::string_view rotations) const {
  const std::string enrolled = text_of(keys_path());
  const std::string known = this->rotations();
  return naming(keys_path(), [&] {
    Keyring keys(host_, enrolled, known + std::string(rotations));
    const std::size_t before =
        rotations.empty() ? keys.rotations().size() : Keyring(host_, enrolled, known).rotations().size();
    if (keys.rotations().size() > before)
      write_to(folder() + "/rotations", O_APPEND, keys.rotations().substr(before), true);
    return keys;
  });
}

std::vector<std::string> HostRecord::files() const {
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(folder())) {
    if (!name.starts_with('.') && (name.ends_with(".time") || name.ends_with(".time.gz")))
      paths.push_back(folder() + "/" + name);
  }
  return paths;
}

std::vector<std::string> HostRecord::last_lines(std::size_t bytes) const {
  std::vector<std::string> lines;
  std::size_t size = 0;
  for (std::vector<std::string> paths = files(); !paths.empty() && size < bytes; paths.pop_back()) {
    std::string text = text_of(paths.back());
    for (text.resize(text.rfind('\n') + 1); size < bytes;) {
      text.resize(text.find_last_not_of("\r\n") + 1);
      if (text.empty()) break;
      const std::size_t start = text.rfind('\n') + 1;
      size += lines.emplace_back(text.substr(start)).size();
      text.resize(start);
    }
  }
  std::ranges::reverse(lines);
  return lines;
}

std::string HostRecord::lines_from(Place place, std::size_t bytes) const {
  const std::vector<std::string> paths = files();
  auto path = std::ranges::upper_bound(paths, place, {}, first_in);
  std::string lines;
  for (path -= path != paths.begin() ? 1 : 0; path != paths.end() && lines.empty(); ++path) {
    const std::string text = text_of(*path);
    Place next = first_in(*path);
    for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos && lines.size() < bytes;
         start = end + 1, ++next.number) {
      if (next >= place) lines.append(text, start, end + 1 - start);
    }
  }
  return lines;
}

std::vector<Reading> HostRecord::last_readings(std::size_t bytes, std::size_t& refused) const {
  const Keyring keys = keyring();
  std::vector<Reading> readings;
  for (const std::string& line : last_lines(bytes)) {
    try {
      const Entry entry = read_entry(line);
      keys.objection_to(entry).empty() ? nccl_skew::append(readings, entry.readings) : void(++refused);
    } catch (const Error&) {
      ++refused;
    }
  }
  return readings;
}

FileDescriptor HostRecord::lock() const {
  const std::string path = folder() + "/.lock";
  write_to(path, O_APPEND, "", false);
  FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0)
    throw Error(folder() + ": another watcher writes this record; stop it first");
  return file;
}

std::optional<std::string> HostRecord::resume() const {
  if (const std::vector<std::string> paths = files(); !paths.empty() && paths.back().ends_with(".time")) {
    const std::string text = text_of(paths.back());
    const FileDescriptor file(open(paths.back().c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
    if (!text.ends_with('\n')) std::ignore = ftruncate(file.get(), static_cast<off_t>(text.rfind('\n') + 1));
  }
  const std::vector<std::string> lines = last_lines(1);
  return lines.empty() ? std::nullopt : std::optional(lines.back());
}

void HostRecord::append(Place place, const std::string& line, bool sync) const {
  write_to(fmt::format("{}/{:012}-{:012}.time", folder(), place.chain, place.number - place.number % kEntriesInAFile),
           O_APPEND, line + "\n", sync);
}

Place HostRecord::prune(WallTime before, Place needed) const {
  const std::vector<std::string> paths = files();
  std::size_t kept = 0;
  for (struct stat status{}; kept + 1 < paths.size() && first_in(paths[kept + 1]) <= needed; ++kept) {
    if (stat(paths[kept].c_str(), &status) != 0 || status.st_mtim.tv_sec * kSecond >= before.ns ||
        unlink(paths[kept].c_str()) != 0)
      break;
  }
  return kept > 0 ? first_in(paths[kept]) : Place{};
}

}  // namespace nccl_skew::timesync
