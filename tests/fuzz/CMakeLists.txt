# The fuzzers are built by `scripts/test fuzz`, from the folder `project`. This only shows their sources to the linter.
skew_sources(sources .)
add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz-sources PRIVATE skew_analysis SQLite::SQLite3)
