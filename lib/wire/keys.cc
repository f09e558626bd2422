#include "nccl_skew/wire/keys.h"

#include <fcntl.h>
#include <pwd.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "nccl_skew/file.h"

namespace nccl_skew::wire {
namespace {

constexpr std::size_t kShortestSecret = 16;

std::string checked(std::string_view text, const std::string& place) {
  constexpr std::string_view kSpace = " \t\r\n";
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (text.size() < kShortestSecret) {
    throw WireError("the key in " + place +
                    " is shorter than 16 characters; make one with: head -c 32 /dev/urandom | base64");
  }
  return std::string(text);
}

std::string home_folder() {
  if (std::string home = environment("HOME"); !home.empty()) return home;
  std::vector<char> buffer(1 << 16);
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) throw WireError("there is no home folder to keep a key in; set NCCL_SKEW_KEY_FILE");
  return found->pw_dir;
}

}  // namespace

std::string read_secret(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) {
    const std::string cause = error_text(errno);
    throw WireError("cannot read the key in " + path + ": " + cause);
  }
  return checked(read_small_file(path), path);
}

std::optional<Key> given_key(const std::string& file) {
  const std::string path = file.empty() ? environment("NCCL_SKEW_KEY_FILE") : file;
  if (!path.empty()) return derive_key(read_secret(path));
  const std::string text = environment("NCCL_SKEW_KEY");
  return text.empty() ? std::nullopt : std::optional(derive_key(checked(text, "NCCL_SKEW_KEY")));
}

PrivateSecret::PrivateSecret(std::string_view name) : path_(home_folder().append("/.config/nccl-skew/").append(name)) {}

std::string PrivateSecret::read() const { return read_secret(path_); }

// It is linked into place whole, so that of two who make it at once, both read the same.
std::string PrivateSecret::read_or_make() const {
  struct stat status {};
  if (stat(path_.c_str(), &status) == 0) {
    if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
      throw WireError("other users can read or change " + path_ + "; remove it, and a new one is made");
    return read();
  }
  const std::string folder = path_.substr(0, path_.rfind('/'));
  for (const std::string& each : {folder.substr(0, folder.rfind('/')), folder}) mkdir(each.c_str(), 0700);
  const Secret random = random_secret();
  std::array<char, 2 * sizeof random + 1> text{};
  sodium_bin2hex(text.data(), text.size(), random.data(), random.size());
  text.back() = '\n';
  std::string draft = path_ + ".XXXXXX";
  const FileDescriptor file(mkostemp(draft.data(), O_CLOEXEC));
  const bool made = file && write(file.get(), text.data(), text.size()) == std::ssize(text) && fsync(file.get()) == 0 &&
                    (link(draft.c_str(), path_.c_str()) == 0 || errno == EEXIST);
  const std::string cause = error_text(errno);
  unlink(draft.c_str());
  if (!made) throw WireError("cannot make " + path_ + " (" + cause + "); name a file of your own, as --help shows");
  return read();
}

}  // namespace nccl_skew::wire
