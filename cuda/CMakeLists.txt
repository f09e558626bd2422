skew_sources(sources .)
add_library(skew_cuda STATIC ${sources})
target_include_directories(skew_cuda PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(skew_cuda PUBLIC skew_lib ${CMAKE_DL_LIBS})

skew_add_subfolders()
