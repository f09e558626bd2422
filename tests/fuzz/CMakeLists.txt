# `scripts/test fuzz` builds them with Clang. Any other build only shows their sources to the linter.
function(skew_fuzzer name)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(fuzz-${name} PRIVATE skew_internals ${ARGN})
endfunction()

skew_fuzzer(trace skew_lib)
skew_fuzzer(wire skew_wire)
skew_fuzzer(daemons skew_lib)
skew_fuzzer(logs skew_timesync_logs skew_timesync_assess skew_timesync_outputs simdjson::simdjson)
skew_fuzzer(imports skew_sources_pytorch skew_sources_inspector skew_sources_nsight SQLite::SQLite3)
skew_fuzzer(collector skew_collect_store)
skew_fuzzer(hosts skew_sources_slurm skew_outputs_health skew_wire)
skew_fuzzer(dumps skew_sources_flight_recorder skew_diagnose_hang)
