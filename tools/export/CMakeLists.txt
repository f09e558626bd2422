skew_sources(sources .)
add_library(skew_export STATIC ${sources})
target_link_libraries(skew_export PUBLIC skew_analysis PRIVATE skew_nvtx ${CMAKE_DL_LIBS})
target_link_libraries(nccl-skew PRIVATE skew_export)
