# the HTML report at 4,096 ranks, and the exports' memory on a long run
build release nccl-skew simulate-view-job
"$deps/venv/bin/python" bench/view/scale.py
