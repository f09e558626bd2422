# The plugin carries libsodium inside, since the job's process may have its own.
find_path(SODIUM_INCLUDE_DIR sodium.h REQUIRED)
find_library(SODIUM_LIBRARY NAMES libsodium.a sodium REQUIRED)

skew_sources(sources .)
add_library(skew_wire STATIC ${sources})
target_include_directories(skew_wire SYSTEM PRIVATE ${SODIUM_INCLUDE_DIR})
target_link_libraries(skew_wire PUBLIC skew_lib PRIVATE ${SODIUM_LIBRARY})
