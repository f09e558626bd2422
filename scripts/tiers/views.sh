# the HTML report at 4,096 ranks, the exports' memory on a long run, and CUPTI being taken over
build release
run_pytest tests/rig/cupti/taken_over.py
"$deps/venv/bin/python" bench/view/scale.py
