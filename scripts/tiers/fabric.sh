# 105 faults and the remedies on the test fabric; it needs root, an idle machine and half an hour
build release
"$deps/venv/bin/python" -B tests/fabric/campaign.py
"$deps/venv/bin/python" -B tests/fabric/campaign.py --kinds quiet,quiet-small --each 5 --seed 6000
"$deps/venv/bin/python" -B tests/fabric/remedies.py
