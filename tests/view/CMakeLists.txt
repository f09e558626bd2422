add_executable(simulate-view-job simulate.cc)
target_link_libraries(simulate-view-job PRIVATE skew_sim)
skew_pytest(views tests/view)
skew_test(test-view SOURCES view_test.cc LIBRARIES skew_export skew_html)
