# Open MPI's launcher and library. No headers are needed.
need_packages openmpi-bin
