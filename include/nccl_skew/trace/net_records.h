// What the net plugin and the collector add. Codes 20 to 29.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

// A device of the wrapped net plugin that a connection uses.
struct Nic {
  static constexpr RecordType kType{20, "nic", Section::kIdentity};
  std::uint32_t id = 0;  // a hash of the name, so that it means the same in every process; never 0
  std::string name;
  std::string pci;
  std::string network;  // the net plugin's name
  std::int64_t speed_mbps = 0;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(id);
    NCCL_SKEW_FIELD(name);
    NCCL_SKEW_FIELD(pci);
    NCCL_SKEW_FIELD(network);
    NCCL_SKEW_FIELD(speed_mbps);
  }
};

// The messages that one NIC completed in one direction since the last such record. None is left out by sampling.
struct NicTraffic {
  static constexpr RecordType kType{21, "nic_traffic", Section::kOperations};
  RawTime at;
  std::uint32_t nic = 0;
  bool send = false;
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  Nanos total_ns = 0;  // from post to completion
  Nanos longest_ns = 0;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(at);
    NCCL_SKEW_FIELD(nic);
    NCCL_SKEW_FIELD(send);
    NCCL_SKEW_FIELD(messages);
    NCCL_SKEW_FIELD(bytes);
    NCCL_SKEW_FIELD(total_ns);
    NCCL_SKEW_FIELD(longest_ns);
  }
};

// Written by the collector in the place of chunks that never reached it.
struct StreamGap {
  static constexpr RecordType kType{22, "stream_gap", Section::kOperations};
  std::uint64_t chunks = 0;

  static void fields(auto& self, auto& visit) { NCCL_SKEW_FIELD(chunks); }
};

// A TCP connection to another of the job's processes, once it has carried data.
struct Connection {
  static constexpr RecordType kType{23, "connection", Section::kIdentity};
  std::string address;
  std::uint32_t port = 0;
  std::string peer_address;
  std::uint32_t peer_port = 0;
  bool sends = false;  // more than it receives
  std::uint32_t traffic_class = 0;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(address);
    NCCL_SKEW_FIELD(port);
    NCCL_SKEW_FIELD(peer_address);
    NCCL_SKEW_FIELD(peer_port);
    NCCL_SKEW_FIELD(sends);
    NCCL_SKEW_FIELD(traffic_class);
  }
};

// This process's end of a reliable RDMA connection.
struct QueuePair {
  static constexpr RecordType kType{24, "queue_pair", Section::kIdentity};
  std::string device;
  std::uint32_t port = 0;
  std::uint32_t number = 0;
  std::uint32_t peer_number = 0;  // on a device that the kernel does not name

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(device);
    NCCL_SKEW_FIELD(port);
    NCCL_SKEW_FIELD(number);
    NCCL_SKEW_FIELD(peer_number);
  }
};

using NetKinds = Kinds<Nic, NicTraffic, StreamGap, Connection, QueuePair>;

}  // namespace nccl_skew::trace
