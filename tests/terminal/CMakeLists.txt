set(cli ${PROJECT_SOURCE_DIR}/tools/cli)
add_executable(show-progress show_progress.cc ${cli}/progress_line.cc ${cli}/temporary.cc)
target_include_directories(show-progress PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(show-progress PRIVATE skew_lib fmt::fmt)

skew_pytest(terminal tests/terminal)
