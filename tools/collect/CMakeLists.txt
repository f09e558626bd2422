target_link_libraries(nccl-skew PRIVATE skew_wire)
