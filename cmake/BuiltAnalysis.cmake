# The plugin's tests read their traces with the analysis, which takes minutes to compile under a sanitizer.
add_library(skew_analysis STATIC IMPORTED)
set_target_properties(skew_analysis PROPERTIES IMPORTED_LOCATION ${PROJECT_SOURCE_DIR}/build/release/tools/libskew_analysis.a)
target_include_directories(skew_analysis INTERFACE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(skew_analysis INTERFACE skew_lib fmt::fmt simdjson::simdjson SQLite::SQLite3 ZLIB::ZLIB)
