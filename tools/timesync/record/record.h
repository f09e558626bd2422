// A host's signed record on a disk. docs/reference/time.md has the format.
#pragma once

#include <functional>

#include "keys.h"
#include "nccl_skew/file.h"

namespace nccl_skew::timesync {

// ROOT/time/HOST has its entries and rotations, and ROOT/time-keys/HOST.pub its enrolled keys. All throws Error.
class HostRecord {
 public:
  HostRecord(std::string root, std::string host, std::string keys_folder = {});
  // Those under a root, with the hosts that have only keys. It may be given ROOT/time too.
  static std::vector<HostRecord> all_in(const std::string& root, const std::string& keys_folder = {});

  const std::string& host() const { return host_; }
  std::string keys_path() const;
  bool is_enrolled() const;
  void enrol(const std::string& key) const;
  // `rotations` are those that came with an entry. The ones that hold are kept.
  Keyring keyring(std::string_view rotations = {}) const;
  std::string rotations() const;

  // In order.
  std::vector<std::string> files() const;
  // Whole lines, of about so many bytes, or one at least.
  std::vector<std::string> last_lines(std::size_t bytes) const;
  std::string lines_from(Place place, std::size_t bytes) const;
  // The readings of those last lines that verify. `refused` counts the others.
  std::vector<Reading> last_readings(std::size_t bytes, std::size_t& refused) const;

  // For its one writer, which must hold the lock while it appends.
  FileDescriptor lock() const;
  // It drops a line that a crash has cut short.
  std::optional<std::string> resume() const;
  void append(Place place, const std::string& line, bool sync) const;
  // Removes the files last written before that time whose entries are all before `needed`. Gives the first entry kept.
  Place prune(WallTime before, Place needed) const;

 private:
  std::string folder() const;

  std::string root_;
  std::string host_;
  std::string keys_folder_;
};

// Seals a host's readings into its chain.
class RecordWriter {
 public:
  RecordWriter(HostRecord record, Nanos kept);

  // An entry is written for every five, and at once if it is `urgent`.
  void add(const Reading& reading, bool urgent);
  void close();
  // Retires the key in favour of a new one.
  void rotate_key();
  const std::string& public_key() const { return key_.public_key(); }
  Place next() const { return entry_.place; }

 private:
  void seal();

  HostRecord record_;
  FileDescriptor lock_;
  Nanos kept_;
  SigningKey key_;
  Entry entry_;
  Reading last_;
};

}  // namespace nccl_skew::timesync
