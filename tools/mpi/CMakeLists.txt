skew_sources(sources .)
add_library(skew_mpi STATIC ${sources})
target_link_libraries(skew_mpi PUBLIC skew_analysis PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(nccl-skew PRIVATE skew_mpi)
