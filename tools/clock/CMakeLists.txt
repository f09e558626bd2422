skew_sources(sources .)
add_library(skew_timekeeping STATIC ${sources})
target_link_libraries(skew_timekeeping PUBLIC skew_analysis PRIVATE skew_cuda simdjson::simdjson ZLIB::ZLIB)
target_link_libraries(nccl-skew PRIVATE skew_timekeeping)
