# all of tests/mpi under Open MPI and MPICH, and as root under srun with each; it needs 5 GB of memory
need_packages mpich iproute2 libpmix-dev
need_unpacked slurm-node slurmctld slurmd slurm-client slurm-wlm-basic-plugins
build release nccl-skew simulate-job exchange-parcels
for launcher in openmpi mpich; do NCCL_SKEW_TEST_LAUNCHER=$launcher run_pytest tests/mpi; done
if ((EUID != 0)); then
  say "Skipping srun: its daemons run in namespaces that need root"
  return
fi
for launcher in srun-pmix srun-pmi2; do
  NCCL_SKEW_TEST_LAUNCHER=$launcher tests/local_slurm.sh "$deps/slurm-node" \
    "$deps/venv/bin/python" -m pytest -q --build build/release tests/mpi
done
