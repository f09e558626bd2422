add_subdirectory(rig)
add_subdirectory(sim)
