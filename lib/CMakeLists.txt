skew_sources(sources . clock trace)
add_library(skew_lib STATIC ${sources})
target_include_directories(skew_lib PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(skew_lib SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${ZSTD_INCLUDE_DIR})
target_link_libraries(skew_lib PUBLIC Threads::Threads PRIVATE ${ZSTD_LIBRARY})

skew_add_subfolders()
