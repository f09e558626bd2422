# A project of its own, since it needs Clang. Each fuzzer is built from only the sources that it needs.
cmake_minimum_required(VERSION 3.22)
project(nccl-skew-fuzz LANGUAGES C CXX)

get_filename_component(root ../../.. ABSOLUTE)
set(NCCL_SKEW_SANITIZE fuzzer,address,undefined)
include(${root}/cmake/Options.cmake)
include(${root}/cmake/Dependencies.cmake)
include_directories(${root}/include ${root}/tools)

function(skew_fuzzer name)
  cmake_parse_arguments(FUZZ "" "" "SOURCES;LIBRARIES" ${ARGN})
  list(TRANSFORM FUZZ_SOURCES PREPEND ${root}/)
  file(GLOB sources CONFIGURE_DEPENDS ${FUZZ_SOURCES})
  add_executable(fuzz-${name} ../${name}.cc ${sources})
  target_link_libraries(fuzz-${name} PRIVATE ${FUZZ_LIBRARIES})
endfunction()

skew_fuzzer(trace SOURCES lib/trace/chunk.cc lib/trace/*codec*.cc LIBRARIES ${ZSTD_LIBRARY})
skew_fuzzer(wire SOURCES lib/wire/channel.cc lib/file.cc LIBRARIES ${SODIUM_LIBRARY})
skew_fuzzer(daemons SOURCES lib/clock/daemon_messages.cc)

set(logs *log*.cc assess.cc drift.cc episodes.cc series.cc stability.cc trust.cc words.cc json.cc text.cc)
list(TRANSFORM logs PREPEND tools/clock/)
skew_fuzzer(logs SOURCES ${logs} tools/model/format.cc tools/model/skipped.cc tools/present/json_writer.cc tools/present/text.cc lib/file.cc
  LIBRARIES fmt::fmt simdjson::simdjson ZLIB::ZLIB)

set(imports pytorch*.cc nsight.cc nccl_calls.cc imported*.cc stray_clocks.cc other_runs.cc json_*.cc text_file.cc)
list(TRANSFORM imports PREPEND tools/read/)
skew_fuzzer(imports SOURCES ${imports} tools/model/format.cc tools/model/job.cc lib/compute_log.cc lib/file.cc
  lib/trace/vocabulary.cc LIBRARIES fmt::fmt simdjson::simdjson SQLite::SQLite3 ZLIB::ZLIB)

set(catalog catalog.cc absentees.cc other_runs.cc chunk_cursor.cc)
list(TRANSFORM catalog PREPEND tools/read/)
skew_fuzzer(collector SOURCES tools/collect/store*.cc tools/collect/disk.cc ${catalog} tools/model/format.cc
  tools/model/job.cc lib/known_settings.cc lib/file.cc lib/trace/chunk.cc lib/trace/codec.cc LIBRARIES fmt::fmt ${ZSTD_LIBRARY})

skew_fuzzer(hosts SOURCES tools/read/topology.cc tools/health/host_list.cc tools/health/evidence.cc tools/model/format.cc
  lib/wire/*.cc lib/file.cc LIBRARIES fmt::fmt ${SODIUM_LIBRARY})
# health/evidence.cc also turns reports into evidence. That is never called here, and would bring in the whole analysis.
target_link_options(fuzz-hosts PRIVATE -no-pie LINKER:--unresolved-symbols=ignore-in-object-files)
