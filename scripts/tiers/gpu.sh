# PyTorch jobs on real GPUs, from the files of scripts/gpu-kit; needs no network if those are there
kit=$PWD/build/gpu-kit status=0
[[ -d $kit ]] || scripts/gpu-kit
export NCCL_SKEW_GPU_RESULTS=${NCCL_SKEW_GPU_RESULTS:-$PWD/build/gpu-results}
timeout 30 "$kit/bin/test-gpu" || status=1
# On an interrupt, pytest ends the ranks and saves what it has.
PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$kit/python PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 timeout -s INT -k 20 520 \
  "${NCCL_SKEW_TORCH_PYTHON:-python3}" -m pytest -q --build "$kit" tests/gpu/test_real_job.py || status=1
if [[ -e $NCCL_SKEW_GPU_RESULTS/figures.json ]]; then cat "$NCCL_SKEW_GPU_RESULTS/figures.json"; fi
exit $status
