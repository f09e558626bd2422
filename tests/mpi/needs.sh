# Open MPI's launcher and library, and GNU time.
need_packages openmpi-bin time
