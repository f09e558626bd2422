skew_sources(sources . ../scenarios)
skew_test(test-analysis SOURCES ${sources} LIBRARIES skew_pipeline skew_collect_live skew_sim)
