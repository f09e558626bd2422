// Keeps one stream's files within a size. The newest detail stays, with summaries of the whole run and the detail
// around its worst stalls. Every file begins with the stream's identities, so each can be read on its own.
//
//   STEM.skew, STEM.1.skew...  the newest six parts, each an eighth of the limit
//   STEM.stall1.skew...        up to six excerpts of deleted parts, each a thirty-second
//   STEM.summary.skew          the summaries of deleted parts, at most a sixteenth
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "nccl_skew/file.h"
#include "nccl_skew/trace/chunk.h"

namespace nccl_skew::trace {

// The chunks of a summary file have this number, which in a stream is always an identity's.
inline constexpr std::uint64_t kSummaryChunk = 0;

// "512M", "2G" or a number of bytes. Nothing if it is not that, or is neither 0 nor Rotation::kLeastBytes and more.
std::optional<std::uint64_t> parse_size_limit(std::string_view text);

class Rotation {
 public:
  static constexpr std::uint64_t kDefaultBytes = std::uint64_t{512} << 20;
  static constexpr std::uint64_t kLeastBytes = std::uint64_t{1} << 20;

  // `first` is the new file `stem`.skew. A limit of 0 is none.
  Rotation(std::string stem, FileDescriptor first, std::uint64_t limit);

  // Throws std::runtime_error, which names the file.
  void append(std::string_view chunk);

 private:
  struct Mark {
    RawTime time;
    std::uint64_t offset;
  };
  struct Part {
    std::string path;
    std::uint64_t bytes = 0;
    std::vector<Mark> marks;  // a chunk every second, from the first after the repeated identities
    RawTime end;
  };
  struct Stall {
    Nanos length = 0;
    RawTime end;
    bool settled = false;  // its detail has been copied, or could not be
    std::string path;
  };

  void keep_identity(std::string_view chunk);
  void keep_summary(const Summary& summary);
  void keep_stall(const Summary& summary);
  void start_part();
  void drop_oldest_part();
  std::string write_excerpt(RawTime begin, RawTime end);
  std::string identities() const;
  std::string summary_chunks(RawTime until) const;

  std::string stem_;
  std::uint64_t limit_;
  FileDescriptor file_;
  std::deque<Part> parts_;
  std::uint64_t parts_made_ = 1;
  std::uint64_t excerpts_made_ = 0;
  std::uint64_t stream_ = 0;
  std::string first_identities_;
  std::deque<std::string> later_identities_;
  std::size_t later_bytes_ = 0;
  std::map<std::uint32_t, std::vector<Summary>> summaries_;  // by GPU
  Nanos summary_span_ = 0;                                   // that neighbouring summaries are joined to
  std::vector<Stall> stalls_;
};

}  // namespace nccl_skew::trace
