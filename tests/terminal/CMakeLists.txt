add_executable(show-progress show_progress.cc)
target_link_libraries(show-progress PRIVATE skew_cli_output)

skew_pytest(terminal tests/terminal)
