skew_sources(sources . model team read match align graph graph/excess graph/cost diagnose diagnose/late_rank diagnose/network attribute present)
add_library(skew_analysis STATIC ${sources})
target_include_directories(skew_analysis PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(skew_analysis PUBLIC skew_lib fmt::fmt PRIVATE simdjson::simdjson SQLite::SQLite3 ZLIB::ZLIB)

skew_sources(sources cli)
add_executable(nccl-skew ${sources})
target_link_libraries(nccl-skew PRIVATE skew_analysis CLI11::CLI11)
target_compile_definitions(nccl-skew PRIVATE NCCL_SKEW_VERSION="${PROJECT_VERSION}")
install(TARGETS nccl-skew RUNTIME DESTINATION bin)

skew_add_subfolders()
