// The columns are a promise to users' scripts: add at the end, and never rename or remove one.
#include "export/csv.h"

#include <fmt/format.h>

#include "model/format.h"

namespace nccl_skew::exporting {
namespace {

constexpr std::string_view kHeading =
    "operation,communicator_id,communicator,function,sequence,rank,host,peer,bytes,algorithm,protocol,startup,"
    "set_aside,launch_ns,arrival_ns,arrival_lower_ns,arrival_upper_ns,release_ns,leave_ns,arrival_skew_ns,wait_ns,"
    "transfer_ns,arrival_jitter_ns,network_jitter_ns,unresolved_ns,cause,waited_on,culprit,clock_offset_ns\n";
constexpr std::size_t kTimedColumns = 16;

// A spreadsheet runs a cell that starts with one of these, even in quotes. After an apostrophe it is text.
std::string cell(std::string_view name) {
  const std::string text = printable(name);
  const std::size_t first = text.find_first_not_of(' ');
  if (first == std::string::npos) return "";
  std::string quoted = std::string_view("=+-@").find(text[first]) != std::string_view::npos ? "\"'" : "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

class Line {
 public:
  template <class T>
  Line& operator<<(const T& value) {
    fmt::format_to(fmt::appender(text_), "{},", value);
    return *this;
  }
  template <class T>
  Line& operator<<(const std::optional<T>& value) {
    return value ? *this << *value : *this << "";
  }
  void end(std::ostream& out) {
    text_[text_.size() - 1] = '\n';
    out.write(text_.data(), static_cast<std::streamsize>(text_.size()));
    text_.clear();
  }

 private:
  fmt::memory_buffer text_;
};

template <class T>
std::optional<T> only_if(bool known, T value) {
  return known ? std::optional(value) : std::nullopt;
}

void write_times(Line& line, const Job& job, const Visit& visit, Nanos first_arrival, const Alignment& alignment) {
  const Interval error = alignment.ranks[visit.rank].error;  // the estimate minus the truth
  line << only_if(bool(visit.launched), visit.launch) << visit.arrival
       << only_if(std::isfinite(error.upper), visit.arrival - to_nanos(std::ceil(error.upper)))
       << only_if(std::isfinite(error.lower), visit.arrival - to_nanos(std::floor(error.lower))) << visit.release
       << visit.leave << visit.arrival - first_arrival << visit.release - visit.arrival
       << only_if(visit.true_stop, visit.leave - visit.release) << visit.blame.arrival_jitter
       << visit.blame.network_jitter << visit.blame.unresolved << main_cause(visit.blame)
       << rank_number(job, visit.blame.waited_for) << rank_number(job, visit.blame.culprit)
       << clock_offset_at(alignment, job.ranks[visit.rank].host, visit.arrival);
}

}  // namespace

CsvWriter::CsvWriter(std::ostream& out, const Job& job, const Cut& cut) : out_(out), job_(job), cut_(cut) {
  for (const Host& host : job.hosts) hosts_.push_back(cell(host.name));
  for (const Communicator& communicator : job.communicators)
    communicators_.push_back(fmt::format("{:016x},{}", communicator.id, cell(communicator.name)));
  out_ << kHeading;
}

void CsvWriter::observe(const Segment& segment, const Alignment& alignment) {
  Line line;
  for (const Operation& operation : segment.operations) {
    const std::uint64_t number = operations_++;
    if (!cut_.keeps(operation)) continue;
    const std::optional<Span> span = span_of(operation);
    for (const Visit& visit : operation.visits) {
      if (!cut_.options.wants_rank(visit.rank)) continue;
      line << number << communicators_[operation.communicator] << name_of(visit.function) << operation.sequence
           << job_.ranks[visit.rank].number << hosts_[job_.ranks[visit.rank].host]
           << rank_number(job_, peer_of(job_, visit)) << visit.bytes
           << only_if(visit.algorithm != Algorithm::kUnknown, name_of(visit.algorithm))
           << only_if(visit.protocol != Protocol::kUnknown, name_of(visit.protocol)) << operation.first
           << name_of(visit.flaw);
      if (visit.usable()) {
        write_times(line, job_, visit, span->begin, alignment);
      } else {
        for (std::size_t i = 0; i < kTimedColumns; ++i) line << "";
      }
      line.end(out_);
      ++rows_;
    }
  }
}

}  // namespace nccl_skew::exporting
