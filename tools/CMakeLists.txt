add_library(skew_analysis STATIC
  analysis.cc
  model/format.cc model/histogram.cc model/job.cc model/report.cc
  read/catalog.cc read/chunk_cursor.cc read/files.cc read/imported.cc read/imported_job.cc read/json_file.cc
  read/nsight.cc read/open.cc read/pytorch.cc read/stamps.cc read/trace_source.cc
  match/all_to_all.cc match/matcher.cc match/screen.cc match/wires.cc
  align/aligner.cc align/causality.cc align/constraints.cc align/corridor.cc align/estimate.cc align/host_clock.cc
  align/network_fit.cc align/series.cc align/timelines.cc align/timer_map.cc
  attribute/attribution.cc attribute/clock_judge.cc attribute/excess.cc attribute/late_ranks.cc attribute/ledger.cc
  attribute/network.cc attribute/outliers.cc attribute/roles.cc attribute/slow_network.cc attribute/stays.cc
  attribute/suspects.cc attribute/work.cc
  present/dump.cc present/explain.cc present/json_writer.cc present/report_json.cc present/report_text.cc
  present/text.cc)
target_include_directories(skew_analysis PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(skew_analysis PUBLIC skew_lib fmt::fmt PRIVATE simdjson::simdjson SQLite::SQLite3 ZLIB::ZLIB)

add_executable(nccl-skew cli/dump.cc cli/launch.cc cli/main.cc cli/output.cc cli/report.cc cli/values.cc)
target_link_libraries(nccl-skew PRIVATE skew_analysis CLI11::CLI11)
target_compile_definitions(nccl-skew PRIVATE NCCL_SKEW_VERSION="${PROJECT_VERSION}")
install(TARGETS nccl-skew RUNTIME DESTINATION bin)
