skew_sources(sources .)
add_executable(bench-scale ${sources})
target_link_libraries(bench-scale PRIVATE skew_sim skew_cli_options simdjson::simdjson)
add_dependencies(bench-scale nccl-skew)
