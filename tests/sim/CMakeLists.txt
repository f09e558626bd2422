skew_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
add_library(skew_sim STATIC ${sources})
target_include_directories(skew_sim PUBLIC ${PROJECT_SOURCE_DIR}/tests PRIVATE ${PROJECT_SOURCE_DIR}/plugin)
target_link_libraries(skew_sim PUBLIC skew_lib)

add_executable(simulate-job main.cc)
target_link_libraries(simulate-job PRIVATE skew_sim)
