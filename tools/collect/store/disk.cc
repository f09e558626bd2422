#include "disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>

namespace nccl_skew::collect {

namespace fs = std::filesystem;

int write_at(int file, std::string_view bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return written == 0 ? ENOSPC : errno;
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
  }
  return 0;
}

// All writes are begun before any is waited for, so that one commit of the file system's journal serves the group.
int sync_to_disk(const std::vector<Unsynced>& group) {
  std::set<fs::path> folders;
  for (const Unsynced& each : group) {
    sync_file_range(each.file->get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    if (!each.folder.empty()) folders.insert({each.folder, each.folder.parent_path()});
  }
  for (const Unsynced& each : group) {
    if (fdatasync(each.file->get()) != 0) return errno;
  }
  for (const fs::path& path : folders) {
    const FileDescriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    // Retention may have removed it, and some file systems have no such call for a folder.
    if (folder ? fsync(folder.get()) != 0 && errno != EINVAL : errno != ENOENT) return errno;
  }
  return 0;
}

void take_back(const std::vector<Unsynced>& group) {
  for (const Unsynced& each : group) std::ignore = ftruncate(each.file->get(), static_cast<off_t>(each.synced_bytes));
}

}  // namespace nccl_skew::collect
