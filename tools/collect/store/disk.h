// The collector's calls to the disk.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "nccl_skew/file.h"

namespace nccl_skew::collect {

// What a power cut could still take.
struct Unsynced {
  std::shared_ptr<const FileDescriptor> file;
  std::uint64_t synced_bytes = 0;
  std::filesystem::path folder;  // if the file's name may be new, and the folder's too
};

// These two return 0, or why they failed.
int write_at(int file, std::string_view bytes, std::uint64_t offset);
int sync_to_disk(const std::vector<Unsynced>& group);
// After a failed sync the kernel may show bytes that it will never write.
void take_back(const std::vector<Unsynced>& group);

}  // namespace nccl_skew::collect
