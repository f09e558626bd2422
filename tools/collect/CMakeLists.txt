find_package(prometheus-cpp REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

skew_sources(sources .)
add_library(skew_collect STATIC ${sources})
target_include_directories(skew_collect SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_link_libraries(skew_collect PUBLIC skew_analysis skew_health skew_wire PRIVATE prometheus-cpp::pull)
target_link_libraries(nccl-skew PRIVATE skew_collect)
