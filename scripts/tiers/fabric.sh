# a hundred faults and the remedies on the test fabric; it needs root, an idle machine and half an hour
build release
"$deps/venv/bin/python" -B tests/fabric/campaign.py
"$deps/venv/bin/python" -B tests/fabric/campaign.py --kinds quiet,jitter20,jitter50,jitter100 --each 5 --seed 2000
"$deps/venv/bin/python" -B tests/fabric/remedies.py
