#include "log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>

#include <iostream>

#include "format.h"

namespace nccl_skew {

namespace {

// The progress line stands in front of the standard streams, so the sinks write to those.
spdlog::logger make_logger(std::ostream& out, const char* pattern) {
  spdlog::logger logger("nccl-skew", std::make_shared<spdlog::sinks::ostream_sink_mt>(out, true));
  logger.set_pattern(pattern);
  return logger;
}

}  // namespace

void complain(std::string_view message) {
  static spdlog::logger logger = make_logger(std::cerr, "%n: %v");
  logger.warn(printable(message));
}

void warn_of(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings) complain("warning: " + warning);
}

void log_event(std::string_view line) {
  static spdlog::logger logger = make_logger(std::cout, "%v");
  logger.info(printable(line));
}

}  // namespace nccl_skew
