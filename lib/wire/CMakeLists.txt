skew_sources(sources .)
add_library(skew_wire STATIC ${sources})
target_include_directories(skew_wire SYSTEM PRIVATE ${SODIUM_INCLUDE_DIR})
target_link_libraries(skew_wire PUBLIC skew_lib PRIVATE ${SODIUM_LIBRARY})
