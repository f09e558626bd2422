skew_sources(sources bursts output process profiler record rings samplers/activity samplers/clock samplers/hardware samplers/host
  samplers/net)
list(FILTER sources EXCLUDE REGEX "/profiler/(exports|preload|wrappers).cc$")
add_library(skew_recording STATIC ${sources})
target_include_directories(skew_recording PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(skew_recording PUBLIC skew_lib skew_wire skew_cuda PRIVATE skew_spdlog fmt::fmt-header-only)
# A loaded library's thread-local storage is allocated on first use, under the loader's lock.
target_compile_definitions(skew_recording PRIVATE SPDLOG_NO_TLS SPDLOG_NO_THREAD_ID)

add_library(nccl-profiler-skew SHARED profiler/exports.cc profiler/preload.cc profiler/wrappers.cc)
skew_sources(sources net net/sockets)
add_library(nccl-net-skew SHARED profiler/exports.cc ${sources})

foreach(plugin nccl-profiler-skew nccl-net-skew)
  target_link_libraries(${plugin} PRIVATE skew_recording)
  # nodelete: NCCL unloads a plugin after its last communicator, but our threads and serials have to live on.
  target_link_options(${plugin} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:--gc-sections)
  if(NOT NCCL_SKEW_SANITIZE)
    target_link_options(${plugin} PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs LINKER:--as-needed)
  endif()
  install(TARGETS ${plugin} LIBRARY DESTINATION lib)
endforeach()
install(FILES ${PROJECT_SOURCE_DIR}/include/nccl_skew/marks.h ${PROJECT_SOURCE_DIR}/include/nccl_skew/now.h DESTINATION include/nccl_skew)
