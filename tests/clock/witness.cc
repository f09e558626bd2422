// Prints what the clock library sees, a JSON object to a line. The names that tests give it need no escaping.
//
//   list [GPU_PCI [NIC_IN_USE]]   the PHCs, in the order in which they would be tried
//   find NAME                     the PHC of an interface, an RDMA device or a path
//   read DEVICE METHOD COUNT      readings, by that method (0 to 3) or the next that works
//   sample SECONDS [PHC]          what the plugin would record
//   ask ptp4l|chrony SOCKET       the daemon's claim, once for each line of standard input
#include <unistd.h>

#include <iostream>

#include "nccl_skew/clock/host_sampler.h"

namespace {

using namespace nccl_skew;

struct Line {
  explicit Line(const char* kind) { std::cout << R"({"kind": ")" << kind << '"'; }
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  ~Line() { std::cout << "}\n" << std::flush; }

  template <class T>
  void operator()(std::string_view name, const T& value) {
    std::cout << ", \"" << name << "\": ";
    if constexpr (std::is_enum_v<T>) {
      std::cout << '"' << name_of(value) << '"';
    } else if constexpr (std::is_arithmetic_v<T>) {
      std::cout << value;
    } else if constexpr (std::is_same_v<T, std::string>) {
      std::cout << '"' << value << '"';
    } else {
      std::cout << value.ns;
    }
  }
};

template <class Record>
void print(const Record& record) {
  Line line(Record::kType.name);
  for_each_named_field(line, record);
}

void print(const clock::PhcInfo& phc) {
  Line line("phc");
  line("device", phc.device);
  line("name", phc.name);
  std::string names;
  for (const auto* list : {&phc.interfaces, &phc.rdma_devices}) {
    for (const std::string& name : *list) names += (names.empty() ? "" : " ") + name;
  }
  line("nics", names);
}

void read(const std::string& device, int method, int count) {
  clock::Phc phc(device, static_cast<clock::ReadMethod>(method));
  for (; count > 0; --count, usleep(2000)) {
    const auto sample = phc.read();
    Line line("reading");
    line("method", static_cast<int>(phc.method()));
    line("error", phc.error());
    if (sample) for_each_named_field(line, *sample);
  }
}

void sample(double seconds, const std::string& phc) {
  clock::HostSampler sampler({environment("NCCL_HOSTID"), phc});
  const RawTime end = raw_now() + static_cast<Nanos>(seconds * kSecond);
  for (; raw_now() < end; usleep(5000)) {
    for (const trace::Record& record : sampler.step()) {
      if (const auto* reading = std::get_if<trace::ClockSample>(&record)) print(*reading);
      if (const auto* status = std::get_if<trace::SyncStatus>(&record)) print(*status);
    }
  }
}

template <class Watch>
void ask(Watch watch) {
  for (std::string request; std::getline(std::cin, request);) {
    const auto claim = watch.ask();
    Line line(claim ? "claim" : "silence");
    if (!claim) continue;
    for_each_named_field(line, claim->status);
    line("leads", claim->leads);
    line("phc_index", claim->phc_index);
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  words.resize(4);
  if (words[0] == "list") {
    clock::note_nic_in_use(words[2]);
    std::vector<clock::PhcInfo> phcs = clock::list_phcs();
    clock::order_phcs(phcs, -1, words[1]);
    for (const clock::PhcInfo& phc : phcs) print(phc);
  } else if (words[0] == "find") {
    if (const auto phc = clock::find_phc(words[1])) print(*phc);
  } else if (words[0] == "read") {
    read(words[1], std::stoi(words[2]), std::stoi(words[3]));
  } else if (words[0] == "sample") {
    sample(std::stod(words[1]), words[2]);
  } else if (words[0] == "ask") {
    words[1] == "ptp4l" ? ask(clock::Ptp4lWatch(words[2])) : ask(clock::ChronyWatch(words[2]));
  } else {
    return 2;
  }
}
