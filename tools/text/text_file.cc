#include "text_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <zlib.h>

#include <utility>

#include "nccl_skew/file.h"
#include "util/numbers.h"
#include "util/progress.h"

namespace nccl_skew {
namespace {

constexpr unsigned kBlock = 32 << 10;  // zlib serves reads of twice this without a copy
constexpr std::uint64_t kAlwaysUnpacked = 64 << 20;

}  // namespace

TextFile::TextFile(const std::string& path) : TextFile(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}

TextFile::TextFile(int descriptor) : file_(gzdopen(descriptor, "rb"), gzclose), converter_(nullptr, iconv_close) {
  struct stat status {};
  if (!file_ || fstat(descriptor, &status) != 0) throw Error(error_text(errno));
  const bool stored = S_ISREG(status.st_mode);
  limit_ = stored ? std::max(static_cast<std::uint64_t>(status.st_size) * kMaxGzipRatio, kAlwaysUnpacked) : UINT64_MAX;
  modified_ = stored ? WallTime{to_nanos(as_real(status.st_mtime)) * kSecond} : system_now();
  gzbuffer(file_.get(), kBlock);

  ready_.resize(3);
  ready_.resize(unpack(ready_));
  if (ready_ == "\xef\xbb\xbf") ready_.clear();
  if (ready_.starts_with("\xff\xfe") || ready_.starts_with("\xfe\xff")) {
    iconv_t opened = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(opened) == -1) throw Error("it is UTF-16; save it as UTF-8");
    converter_.reset(opened);
    ready_.swap(unconverted_);
  }
}

bool TextFile::compressed() const { return gzdirect(file_.get()) == 0; }

std::size_t TextFile::read(std::span<char> room) {
  if (ready_.empty() && converter_) convert_more();
  const std::size_t size = ready_.copy(room.data(), room.size());
  ready_.erase(0, size);
  return converter_ ? size : size + unpack(room.subspan(size));
}

std::string TextFile::read_all(std::size_t most) {
  std::string text;
  for (std::string block(2 * kBlock, '\0'); const std::size_t size = read(block);) {
    if (text.append(block, 0, size).size() > most) throw Error("larger than the limit of {} MiB", most >> 20);
  }
  return text;
}

void TextFile::for_each_line(std::size_t longest, const std::function<void(std::string_view)>& take) {
  std::string text;
  for (std::string block(2 * kBlock, '\0'); const std::size_t size = read(block);) {
    std::string_view rest = text.append(block, 0, size);
    for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1))
      take(rest.substr(0, end > 0 && rest[end - 1] == '\r' ? end - 1 : end));
    if (rest.size() > longest) throw Error("a line is longer than the limit of {} MiB", longest >> 20);
    text.erase(0, text.size() - rest.size());
  }
  if (!text.empty()) take(text);
}

std::size_t TextFile::unpack(std::span<char> room) {
  const int got = gzread(file_.get(), room.data(), static_cast<unsigned>(room.size()));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw Error(error_text(errno));
  if (status == Z_BUF_ERROR && got <= 0 && !room.empty()) throw Truncated("the gzip data is truncated");
  // Where the damage begins is not known, since it may show only in the checksum at the end.
  if (status != Z_OK && status != Z_BUF_ERROR) throw Error("the gzip data is damaged");
  unpacked_ += static_cast<std::uint64_t>(got);
  if (unpacked_ > limit_)
    throw Error("it unpacks to more than {} times its size, which no real trace does", kMaxGzipRatio);
  const auto offset = static_cast<std::uint64_t>(gzoffset(file_.get()));
  g_progress.done += offset - std::exchange(offset_, offset);
  return static_cast<std::size_t>(got);
}

// A character that the block's end has cut in two is left for the next call.
void TextFile::convert_more() {
  const std::size_t kept = unconverted_.size();
  unconverted_.resize(kept + kBlock);
  const std::size_t got = unpack(std::span(unconverted_).subspan(kept));
  std::size_t unread = kept + got;
  ready_.resize(2 * unread);
  std::size_t room = ready_.size();
  char* from = unconverted_.data();
  char* to = ready_.data();
  const bool stopped = iconv(converter_.get(), &from, &unread, &to, &room) == static_cast<std::size_t>(-1);
  if (stopped && errno != EINVAL) throw Error("it starts as UTF-16, but is not");
  unconverted_ = std::string(from, unread);
  ready_.resize(ready_.size() - room);
}

}  // namespace nccl_skew
