add_library(skew_recording STATIC
  profiler/callbacks.cc
  profiler/lifetime.cc
  record/assembler.cc
  record/identity.cc
  record/log.cc
  record/queues.cc
  record/recorder.cc
  record/settings.cc
  record/trace_file.cc)
target_include_directories(skew_recording PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(skew_recording PUBLIC skew_lib skew_cuda)

add_library(nccl-profiler-skew SHARED profiler/exports.cc profiler/preload.cc)
add_library(nccl-net-skew SHARED profiler/exports.cc net/exports.cc net/site.cc)

foreach(plugin nccl-profiler-skew nccl-net-skew)
  target_link_libraries(${plugin} PRIVATE skew_recording)
  # nodelete: NCCL unloads a plugin after its last communicator, but our threads and serials have to live on.
  target_link_options(${plugin} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:--gc-sections)
  if(NOT NCCL_SKEW_SANITIZE)
    target_link_options(${plugin} PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
  endif()
  install(TARGETS ${plugin} LIBRARY DESTINATION lib)
endforeach()
