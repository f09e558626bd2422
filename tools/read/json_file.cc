#include "read/json_file.h"

#include <fmt/core.h>
#include <iconv.h>
#include <zlib.h>

#include <filesystem>
#include <memory>

#include "model/error.h"
#include "nccl_skew/file.h"

namespace nccl_skew {
namespace {

// As PowerShell's redirection writes it.
std::string from_utf16(std::string text) {
  std::string out(text.size() * 3 / 2, '\0');
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  char* from = text.data();
  char* to = out.data();
  std::size_t unread = text.size();
  std::size_t room = out.size();
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw Error("it is UTF-16; save it as UTF-8");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) throw Error("it starts as UTF-16, but is not");
  out.resize(out.size() - room);
  return out;
}

}  // namespace

std::string load_json_text(const std::string& path, std::size_t padding) {
  constexpr std::size_t kBlock = 1 << 20;
  std::error_code error;
  const std::size_t stored = std::filesystem::file_size(path, error);
  if (error) throw Error(error.message());
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw Error(error_text(errno));
  gzbuffer(file.get(), kBlock / 4);
  const std::size_t limit = std::min(kMaxJsonBytes, std::max(stored * kMaxGzipRatio, 64 * kBlock));
  const std::string too_large =
      limit == kMaxJsonBytes
          ? fmt::format("larger than the limit of {} MiB", kMaxJsonBytes >> 20)
          : fmt::format("it unpacks to more than {} times its size, which no real trace does", kMaxGzipRatio);
  if (stored > limit) throw Error(too_large);

  std::string text;
  text.reserve(stored + kBlock + padding);
  for (int got = 1; got > 0;) {
    const std::size_t size = text.size();
    if (size > limit) throw Error(too_large);
    text.resize(size + kBlock);
    got = gzread(file.get(), &text[size], kBlock);
    text.resize(size + static_cast<std::size_t>(std::max(got, 0)));
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) throw Error(error_text(errno));
  if (status != Z_OK) throw Error(status == Z_BUF_ERROR ? "the gzip data is truncated" : "the gzip data is damaged");

  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) text = from_utf16(std::move(text));
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  text.reserve(text.size() + padding);
  return text;
}

}  // namespace nccl_skew
