skew_sources(sources .)
add_library(skew_health STATIC ${sources})
target_link_libraries(skew_health PUBLIC skew_analysis)
target_link_libraries(nccl-skew PRIVATE skew_health)
