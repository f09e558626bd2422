#include "sim/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

namespace sim {
namespace {

constexpr std::size_t kActsPerRank = 40;  // between takes: more would leave the caches, and fewer make reads small
constexpr std::size_t kWriteBytes = 1 << 20;

[[noreturn]] void fail(const char* action, const std::filesystem::path& directory) {
  throw std::system_error(errno, std::generic_category(),
                          std::string("cannot ") + action + " a temporary file in " + directory.string());
}

template <class Plain>
void put(std::string& bytes, const Plain* items, std::size_t count) {
  if (count > 0) bytes.append(reinterpret_cast<const char*>(items), count * sizeof(Plain));
}

template <class Plain>
void get(std::string_view& bytes, Plain* items, std::size_t count) {
  bytes.copy(reinterpret_cast<char*>(items), count * sizeof(Plain));
  bytes.remove_prefix(count * sizeof(Plain));
}

}  // namespace

Spool::Spool(const std::filesystem::path& directory, int ranks) : directory_(directory), extents_(ranks) {
  std::string name = directory / ".spool-XXXXXX";
  file_ = nccl_skew::FileDescriptor(mkostemp(name.data(), O_CLOEXEC));
  if (!file_) fail("make", directory);
  unlink(name.c_str());
}

void Spool::write(std::string& bytes) {
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t written = ::write(file_.get(), rest.data(), rest.size());
    if (written <= 0) fail("write", directory_);
    rest.remove_prefix(static_cast<std::size_t>(written));
  }
  size_ += bytes.size();
  bytes.clear();
}

void Spool::take(History& history) {
  std::string bytes;
  for (std::size_t rank = 0; rank < extents_.size(); ++rank) {
    const std::size_t before = bytes.size();
    for (const Act& act : history.acts[rank]) {
      const Call call = act;
      const auto packets = static_cast<std::uint32_t>(act.packets.size());
      put(bytes, &call, 1);
      put(bytes, &packets, 1);
      put(bytes, act.packets.data(), packets);
    }
    history.acts[rank].clear();
    extents_[rank].push_back({size_ + before, bytes.size() - before});
    if (bytes.size() >= kWriteBytes) write(bytes);
  }
  write(bytes);
  history.arrivals.clear();
}

void Spool::take_if_many(History& history) {
  if (history.acts.front().size() >= kActsPerRank) take(history);
}

void Spool::read(int rank, std::vector<Act>& acts) const {
  std::size_t count = 0;
  std::string bytes;
  for (const Extent& extent : extents_[rank]) {
    bytes.resize(extent.bytes);
    if (pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(extent.offset)) != std::ssize(bytes))
      fail("read", directory_);
    for (std::string_view rest = bytes; !rest.empty(); ++count) {
      if (count == acts.size()) acts.emplace_back();
      Act& act = acts[count];
      Call call;
      std::uint32_t packets = 0;
      get(rest, &call, 1);
      get(rest, &packets, 1);
      static_cast<Call&>(act) = call;
      act.packets.resize(packets);
      get(rest, act.packets.data(), packets);
    }
  }
  acts.resize(count);
}

}  // namespace sim
