// Perfetto's own format: a stream of TracePacket messages, with track events.
#pragma once

#include <ostream>
#include <unordered_map>

#include "outputs/timeline/timeline.h"

namespace nccl_skew::exporting {

class PerfettoWriter final : public Viewer {
 public:
  explicit PerfettoWriter(std::ostream& out);

  void name_process(std::uint32_t process, const std::string& name) override;
  void name_row(Row row, const std::string& name) override { write_track(row, name, false); }
  void name_counter(Row row, const std::string& name) override { write_track(row, name + " (ns)", true); }
  void push(Row row, Nanos time, const Event& event) override;
  void pop(Row row, Nanos time) override;
  void mark(Row row, Nanos time, const Event& event) override;
  void count(Row row, Nanos time, Nanos value) override;

 private:
  class Message;
  std::uint64_t intern(int table, std::string_view text, Message& fresh);
  void write_event(int type, Row row, Nanos time, const Event& event);
  void write_track(Row row, const std::string& name, bool counts);
  void write_packet(Message packet);

  std::ostream& out_;
  std::unordered_map<std::string, std::uint64_t> interned_;  // by table and text
};

}  // namespace nccl_skew::exporting
