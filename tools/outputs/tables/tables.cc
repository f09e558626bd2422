// The columns are a promise to users' scripts: add at the end, and never rename or remove one.
#include "tables.h"

#include <fmt/format.h>

#include "text/format.h"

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

void write_times(Line& line, const Job& job, const Call& call, Nanos first_arrival, const Alignment& alignment) {
  const Interval error = alignment.ranks[call.rank].error;  // the estimate minus the truth
  line << only_if(bool(call.launched), call.launch) << call.arrival
       << only_if(std::isfinite(error.upper), call.arrival - to_nanos(std::ceil(error.upper)))
       << only_if(std::isfinite(error.lower), call.arrival - to_nanos(std::floor(error.lower))) << call.release
       << call.leave << call.arrival - first_arrival << call.release - call.arrival
       << only_if(call.true_stop, call.leave - call.release) << call.blame.arrival_jitter << call.blame.network_jitter
       << call.blame.unresolved << main_cause(call.blame) << rank_number(job, call.blame.waited_for)
       << rank_number(job, call.blame.culprit) << clock_offset_at(alignment, job.ranks[call.rank].host, call.arrival);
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
    for (const Call& call : operation.calls) {
      if (!cut_.options.wants_rank(call.rank)) continue;
      line << number << communicators_[operation.communicator] << name_of(call.function) << operation.sequence
           << job_.ranks[call.rank].number << hosts_[job_.ranks[call.rank].host]
           << rank_number(job_, peer_of(job_, call)) << call.bytes
           << only_if(call.algorithm != Algorithm::kUnknown, name_of(call.algorithm))
           << only_if(call.protocol != Protocol::kUnknown, name_of(call.protocol)) << operation.first
           << name_of(call.flaw);
      if (call.usable()) {
        write_times(line, job_, call, span->begin, alignment);
      } else {
        for (std::size_t i = 0; i < kTimedColumns; ++i) line << "";
      }
      line.end(out_);
      ++rows_;
    }
  }
}

}  // namespace nccl_skew::exporting
