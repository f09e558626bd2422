# Who may include whom. A folder can use only those above it, and what they use in turn.

# ---- Foundations, all of whose headers are public
skew_folder(util OPEN LIBRARIES skew_lib fmt::fmt)
skew_folder(text OPEN USES util PRIVATE skew_rapidjson skew_spdlog ZLIB::ZLIB)
skew_folder(terminal OPEN USES util)
skew_folder(nsys USES util)
skew_folder(sqlite USES util PRIVATE SQLite::SQLite3)
skew_folder(model OPEN USES text)
skew_folder(model/report OPEN USES model)
skew_folder(parallel OPEN USES model/report)
skew_folder(parallel/mpi USES parallel PRIVATE ${CMAKE_DL_LIBS})

# ---- Sources
skew_folder(sources/chunks USES model)
skew_folder(sources/inputs USES parallel sources/chunks)
skew_folder(sources/records USES sources/inputs)
skew_folder(sources/trace USES sources/records)
skew_folder(sources/bundle USES sources/trace terminal)
skew_folder(sources/stream USES sources/records)
skew_folder(sources/captures USES sources/inputs)
skew_folder(sources/pytorch USES sources/captures PRIVATE simdjson::simdjson)
skew_folder(sources/inspector USES sources/captures PRIVATE simdjson::simdjson)
skew_folder(sources/nsight USES sources/captures nsys sqlite terminal PRIVATE simdjson::simdjson)
skew_folder(sources/flight_recorder USES sources/pytorch PRIVATE simdjson::simdjson)
skew_folder(sources/slurm USES model PRIVATE skew_yaml)
skew_folder(sources/telemetry USES model PRIVATE simdjson::simdjson)
skew_folder(sources USES sources/bundle sources/pytorch sources/inspector sources/nsight sources/flight_recorder)

# ---- Stages
skew_folder(match USES parallel)
skew_folder(align/clocks USES parallel)
skew_folder(align/hosts USES align/clocks)
skew_folder(align USES align/hosts)
skew_folder(graph/cadence USES model)
skew_folder(graph/accounts USES parallel)
skew_folder(graph/kernels USES graph/accounts)
skew_folder(graph/programs USES graph/kernels graph/cadence)
skew_folder(graph USES graph/programs)
skew_folder(graph/network USES graph/accounts)
skew_folder(graph/work USES graph graph/network)
skew_folder(graph/cost USES graph/work)
skew_folder(measure/host USES graph/work)
skew_folder(measure/attribution USES graph/cost measure/host)
skew_folder(measure USES measure/attribution)

# ---- Diagnoses
skew_folder(diagnose/outliers USES graph/accounts)
skew_folder(diagnose/late_rank USES measure diagnose/outliers)
skew_folder(diagnose/network USES measure diagnose/outliers)
skew_folder(diagnose/clock USES model/report)
skew_folder(diagnose/hang USES model/report)
skew_folder(diagnose/hardware USES measure)
skew_folder(diagnose/baseline USES model/report)
skew_folder(diagnose/fabric USES graph/accounts)
skew_folder(diagnose/coverage USES measure)
skew_folder(diagnose/names USES measure)
skew_folder(diagnose/price USES graph/cost)
skew_folder(diagnose USES diagnose/late_rank diagnose/network diagnose/clock diagnose/hang diagnose/hardware
  diagnose/baseline diagnose/fabric diagnose/coverage diagnose/names diagnose/price)

skew_folder(analysis USES match align diagnose)

# ---- Outputs
skew_folder(outputs/words USES model/report)
skew_folder(outputs/text USES outputs/words)
skew_folder(outputs/json USES outputs/words)
skew_folder(outputs/explain USES outputs/words)
skew_folder(outputs/html USES outputs/text)
skew_folder(outputs/health USES outputs/words)
skew_folder(outputs/metrics USES outputs/health PRIVATE prometheus-cpp::core)
skew_folder(outputs/ticket USES outputs/words)
skew_folder(outputs/timeline USES outputs/words)
skew_folder(outputs/nsight USES outputs/timeline nsys PRIVATE skew_nvtx ${CMAKE_DL_LIBS})
skew_folder(outputs/perfetto USES outputs/timeline)
skew_folder(outputs/tables USES outputs/timeline PRIVATE skew_zstd)

# ---- Across jobs
skew_folder(history/store USES outputs/health sqlite sources/inputs)
skew_folder(history/weigh USES history/store)
skew_folder(history USES history/weigh sources analysis)
skew_folder(outputs/cluster USES history/store outputs/html outputs/json)

# ---- The work of `clock`, `watch`, `audit`, `collect` and `doctor`
skew_folder(timesync/series USES model/report)
skew_folder(timesync/synce USES timesync/series)
skew_folder(timesync/logs USES timesync/synce PRIVATE simdjson::simdjson)
skew_folder(timesync/stability USES timesync/series)
skew_folder(timesync/trust USES timesync/series)
skew_folder(timesync/holdover USES timesync/series)
skew_folder(timesync/assess USES timesync/stability timesync/trust timesync/holdover)
skew_folder(timesync/attest USES timesync/synce PRIVATE skew_toml)
skew_folder(timesync/faults USES timesync/attest outputs/health)
skew_folder(timesync/host USES timesync/attest timesync/holdover PRIVATE skew_sodium)
skew_folder(timesync/record USES timesync/series LIBRARIES skew_wire PRIVATE skew_sodium simdjson::simdjson)
skew_folder(timesync/uplink USES timesync/attest timesync/record)
skew_folder(timesync/audit USES timesync/attest timesync/record parallel)
skew_folder(timesync/gather USES timesync/logs timesync/holdover timesync/record sources analysis PRIVATE skew_cuda)
skew_folder(timesync/outputs USES timesync/series outputs/html outputs/json)
skew_folder(collect/store USES sources/records)
skew_folder(collect/server USES collect/store LIBRARIES skew_wire PRIVATE skew_asio skew_sodium)
skew_folder(collect/peers USES sources/stream LIBRARIES skew_wire)
skew_folder(collect/live USES collect/peers analysis outputs/metrics)
skew_folder(collect USES sources/telemetry collect/server collect/live history timesync/uplink timesync/faults outputs/json)
skew_folder(doctor USES timesync/gather timesync/assess PRIVATE ${CMAKE_DL_LIBS})

# ---- Commands, which join a source, the analysis and an output
skew_folder(cli/options OPEN USES parallel PRIVATE CLI11::CLI11)
skew_folder(cli/output OPEN USES cli/options sources/inputs terminal)
skew_folder(cli/shared OPEN USES cli/output history doctor LIBRARIES skew_wire)

# Tests and benchmarks may look into any folder.
add_library(skew_internals INTERFACE)
target_include_directories(skew_internals INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
if(NCCL_SKEW_PLUGIN_ONLY)
  return()
endif()

skew_sources(sources cli)
add_executable(nccl-skew ${sources})
target_link_libraries(nccl-skew PRIVATE ${SKEW_FOLDERS})
target_compile_definitions(skew_cli_options PRIVATE NCCL_SKEW_VERSION="${PROJECT_VERSION}")
target_compile_definitions(skew_history_weigh PRIVATE NCCL_SKEW_VERSION="${PROJECT_VERSION}")
install(TARGETS nccl-skew RUNTIME DESTINATION bin)

# The command with `report` alone, for scripts/demo.
add_executable(report-only EXCLUDE_FROM_ALL cli/main.cc cli/report.cc cli/ticket.cc)
target_link_libraries(report-only PRIVATE skew_cli_output skew_parallel_mpi skew_sources skew_sources_slurm skew_sources_telemetry skew_analysis
  skew_outputs_explain skew_outputs_html skew_outputs_json skew_outputs_ticket)
set_target_properties(report-only PROPERTIES OUTPUT_NAME nccl-skew RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/report-only)

include(outputs/html/assets/Embed.cmake)
include(cli/example/Embed.cmake)

# RapidJSON 1.1 adds to a null pointer to see that its stack has no room yet.
if(NCCL_SKEW_SANITIZE)
  target_compile_options(skew_text PRIVATE -fno-sanitize=pointer-overflow)
endif()
