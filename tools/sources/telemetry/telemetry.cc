#include "telemetry.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <set>

#include "gnmic.h"
#include "nccl_skew/file.h"
#include "prometheus.h"
#include "text/format.h"
#include "text/text_file.h"
#include "util/lists.h"

namespace nccl_skew {

namespace {

namespace fs = std::filesystem;

// A switch whose clock is off by less is still found, and LLDP comes more often.
constexpr Nanos kMargin = 120 * kSecond;

auto named(const std::string& place, const auto& work) {
  return naming(is_url(place) ? shown_url(place) : place, work);
}

std::vector<std::string> files_in(const std::string& place) {
  std::error_code error;
  if (!fs::is_directory(place, error)) return {place};
  std::vector<std::string> files;
  for (const std::string& name : list_directory(place)) {
    if (const fs::path path = fs::path(place) / name;
        !name.starts_with('.') && !name.ends_with(".skew") && fs::is_regular_file(path, error))
      files.push_back(path);
  }
  return files;
}

SwitchTelemetry read_files(const std::string& place) {
  Samples samples;
  GnmicReader reader(samples);
  std::vector<std::string> cut_short;
  for (const std::string& path : files_in(place)) {
    named(path, [&] {
      try {
        TextFile(path).for_each_line(GnmicReader::kLongestDocument,
                                     [&](std::string_view line) { reader.take_line(line); });
      } catch (const Truncated& error) {
        cut_short.push_back(fmt::format("{}: {}", path, error.what()));
      }
      reader.finish();
    });
  }
  if (samples.empty())
    throw Error("{}: it has no OpenConfig counter of a port in gnmic's json or event format{}", place,
                reader.damaged() > 0 ? ", and some of it is not JSON" : "");
  for (const auto& [source, error] : clock_errors_by_order(reader.take_arrivals()))
    samples.set_clock_error(source, error);
  SwitchTelemetry telemetry = samples.digest();
  append(telemetry.warnings, cut_short);
  if (reader.damaged() > 0)
    telemetry.warnings.push_back(
        fmt::format("the telemetry has {}, cut off or not JSON", format_count(reader.damaged(), "damaged message")));
  return telemetry;
}

class PrometheusFeed : public TelemetryFeed {
 public:
  PrometheusFeed(std::string url, Nanos kept) : url_(std::move(url)), kept_(kept) {}

  std::shared_ptr<const SwitchTelemetry> poll() override {
    constexpr Nanos kOverlap = 30 * kSecond;  // a sample may be stored later than it is dated
    const WallTime now = system_now();
    named(url_, [&] {
      ask_prometheus(url_, std::max(asked_ - kOverlap, now - std::max(kept_, kMargin)), now, 10 * kSecond, samples_);
    });
    asked_ = now;
    samples_.keep(now - kept_, now + kMargin);
    return std::make_shared<const SwitchTelemetry>(samples_.digest());
  }

 private:
  const std::string url_;
  const Nanos kept_;
  WallTime asked_;
  Samples samples_;
};

// Files are known by their inodes, since rotation renames them.
class FileFeed : public TelemetryFeed {
 public:
  FileFeed(std::string place, Nanos kept) : place_(std::move(place)), kept_(kept) {}

  std::shared_ptr<const SwitchTelemetry> poll() override {
    std::set<ino_t> present;
    for (const std::string& path : files_in(place_)) {
      if (!path.ends_with(".gz")) named(path, [&] { present.insert(read_on(path)); });
    }
    std::erase_if(tails_, [&](const auto& tail) { return !present.contains(tail.first); });
    const WallTime now = system_now();
    samples_.keep(now - kept_, now + kMargin);
    return std::make_shared<const SwitchTelemetry>(samples_.digest());
  }

 private:
  struct Tail {
    GnmicReader reader;
    off_t offset = -1;
    std::string rest;  // of a line

    explicit Tail(Samples& samples) : reader(samples) {}
  };

  ino_t read_on(const std::string& path) {
    constexpr off_t kMostAtOnce = off_t{64} << 20;
    const FileDescriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0) throw Error(error_text(errno));
    if (!S_ISREG(status.st_mode)) throw Error("it is not a file");
    Tail& tail = tails_.try_emplace(status.st_ino, samples_).first->second;
    const bool fresh = tail.offset >= 0;
    const off_t from =
        std::max({status.st_size < tail.offset ? 0 : tail.offset, status.st_size - kMostAtOnce, off_t{0}});
    std::string text(static_cast<std::size_t>(std::clamp(status.st_size - from, off_t{0}, kMostAtOnce)), '\0');
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), from), 0)));
    if (from == tail.offset && tail.rest.size() < kMostAtOnce) text.insert(0, tail.rest);
    tail.offset = status.st_size;
    std::string_view lines = text;
    for (std::size_t end = 0; (end = lines.find('\n')) != std::string_view::npos; lines.remove_prefix(end + 1))
      tail.reader.take_line(lines.substr(0, end));
    tail.rest = lines;
    const std::vector<GnmicReader::Arrival> arrivals = tail.reader.take_arrivals();
    if (fresh) check_clocks(arrivals);
    return status.st_ino;
  }

  // The promptest of a switch's recent messages came at about the time that its clock gave.
  void check_clocks(const std::vector<GnmicReader::Arrival>& arrivals) {
    constexpr std::size_t kRemembered = 16;
    constexpr Nanos kOrdinaryDelay = 2 * kSecond;
    const WallTime now = system_now();
    std::map<std::string, WallTime> latest;
    for (const auto& [source, stamped] : arrivals) latest[source] = std::max(latest[source], stamped);
    for (const auto& [source, stamped] : latest) {
      std::deque<Nanos>& leads = leads_[source];
      leads.push_back(stamped - now);
      if (leads.size() > kRemembered) leads.pop_front();
      const Nanos lead = std::ranges::max(leads);
      samples_.set_clock_error(source, std::abs(lead) > kOrdinaryDelay ? lead : 0);
    }
  }

  const std::string place_;
  const Nanos kept_;
  Samples samples_;
  std::map<ino_t, Tail> tails_;
  std::map<std::string, std::deque<Nanos>> leads_;
};

}  // namespace

decltype(FabricSources::telemetry) open_telemetry(const std::string& place) {
  if (!is_url(place))
    return [all = std::make_shared<const SwitchTelemetry>(read_files(place))](WallTime, WallTime) { return all; };
  const auto ask = [place](WallTime from, WallTime to) {
    Samples samples;
    named(place, [&] { ask_prometheus(place, from, to, 120 * kSecond, samples); });
    return std::make_shared<const SwitchTelemetry>(samples.digest());
  };
  // So that a wrong URL is told before a long analysis.
  ask(system_now(), system_now());
  return [ask](WallTime from, WallTime to) { return ask(from - kMargin, to + kMargin); };
}

std::unique_ptr<TelemetryFeed> TelemetryFeed::follow(const std::string& place, Nanos kept) {
  if (is_url(place)) return std::make_unique<PrometheusFeed>(place, kept);
  // gnmic may not have begun its file yet.
  if (std::error_code error; !fs::is_directory(fs::absolute(place).parent_path(), error))
    throw Error("{}: {}", place, error_text(ENOENT));
  return std::make_unique<FileFeed>(place, kept);
}

}  // namespace nccl_skew
