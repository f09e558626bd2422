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

  NCCL_SKEW_FIELDS(id, name, pci, network, speed_mbps)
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

  NCCL_SKEW_FIELDS(at, nic, send, messages, bytes, total_ns, longest_ns)
};

// Written by the collector in the place of chunks that never reached it.
struct StreamGap {
  static constexpr RecordType kType{22, "stream_gap", Section::kOperations};
  std::uint64_t chunks = 0;

  NCCL_SKEW_FIELDS(chunks)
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

  NCCL_SKEW_FIELDS(address, port, peer_address, peer_port, sends, traffic_class)
};

// This process's end of a reliable RDMA connection.
struct QueuePair {
  static constexpr RecordType kType{24, "queue_pair", Section::kIdentity};
  std::string device;
  std::uint32_t port = 0;
  std::uint32_t number = 0;
  std::uint32_t peer_number = 0;  // on a device that the kernel does not name

  NCCL_SKEW_FIELDS(device, port, number, peer_number)
};

using NetKinds = Kinds<Nic, NicTraffic, StreamGap, Connection, QueuePair>;

}  // namespace nccl_skew::trace
