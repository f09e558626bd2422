add_executable(show-progress show_progress.cc)
target_link_libraries(show-progress PRIVATE skew_terminal)

skew_pytest(terminal tests/terminal)
