skew_test(test-mpi SOURCES cores_test.cc LIBRARIES skew_internals skew_parallel_mpi)

add_executable(exchange-parcels exchange_parcels.cc)
target_link_libraries(exchange-parcels PRIVATE skew_internals skew_parallel_mpi)

# MPI libraries leak, and are not built with the sanitizers.
if(NOT NCCL_SKEW_SANITIZE)
  skew_pytest(mpi tests/mpi)
endif()
