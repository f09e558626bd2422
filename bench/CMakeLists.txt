include_directories(${CMAKE_CURRENT_SOURCE_DIR})
skew_add_subfolders()
