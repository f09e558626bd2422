# What pip installs. The plugins get a folder of their own, since it goes into LD_LIBRARY_PATH and a Python
# environment's lib/ may hold libraries that would then displace the system's. It is not under lib/, which
# `pip install --target` leaves out.
install(TARGETS nccl-skew RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS nccl-profiler-skew nccl-net-skew
  LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/libexec/nccl-skew COMPONENT wheel EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_SOURCE_DIR}/include/nccl_skew/marks.h ${PROJECT_SOURCE_DIR}/include/nccl_skew/now.h
  DESTINATION ${SKBUILD_DATA_DIR}/include/nccl_skew COMPONENT wheel EXCLUDE_FROM_ALL)
