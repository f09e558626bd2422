skew_sources(sources .)
add_library(skew_wire STATIC ${sources})
target_link_libraries(skew_wire PUBLIC skew_lib PRIVATE skew_sodium)
