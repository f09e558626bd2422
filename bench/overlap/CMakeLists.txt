add_executable(bench-overlap main.cc)
target_link_libraries(bench-overlap PRIVATE skew_pipeline skew_collect skew_sim skew_cli_options)
