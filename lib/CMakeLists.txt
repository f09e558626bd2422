add_library(skew_lib STATIC
  file.cc
  trace/chunk.cc
  trace/codec.cc
  trace/stream_writer.cc
  trace/vocabulary.cc)
target_include_directories(skew_lib PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(skew_lib SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${ZSTD_INCLUDE_DIR})
target_link_libraries(skew_lib PUBLIC Threads::Threads PRIVATE ${ZSTD_LIBRARY})
