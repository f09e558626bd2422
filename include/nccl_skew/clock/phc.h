// Reads a PTP hardware clock against the raw clock. The device is opened read-only, so nothing here can steer it.
#pragma once

#include <optional>
#include <string>

#include "nccl_skew/file.h"
#include "nccl_skew/trace/clock_records.h"

namespace nccl_skew::clock {

// Best first. The extended ioctl takes the raw clock from Linux 6.12 on.
enum class ReadMethod { kPrecise, kExtendedRaw, kExtended, kBasic };
const char* name_of(ReadMethod method);

class Phc {
 public:
  // A hardware cross-timestamp states no error. Those of PCIe PTM have been measured within 45 ns.
  static constexpr Nanos kCrossStampError = 100;

  explicit Phc(const std::string& device, ReadMethod best = ReadMethod::kPrecise);

  // One reading of the device, by the best method that it has. Drivers may ration these.
  std::optional<trace::ClockSample> read();

  // How much its daemon slows it, in ppb. Only recent kernels tell that to a reader.
  std::optional<double> correction() const;

  ReadMethod method() const { return method_; }
  // The errno of the opening, or of the last reading.
  int error() const { return error_; }

 private:
  FileDescriptor file_;
  ReadMethod method_;
  int error_ = 0;
};

}  // namespace nccl_skew::clock
