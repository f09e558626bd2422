# gnmic --config gnmic.yaml subscribe
# nccl-skew report TRACES --telemetry /var/log/gnmic
username: ${GNMIC_USERNAME}
password: ${GNMIC_PASSWORD}
tls-ca: /etc/gnmic/ca.pem
encoding: json_ietf
# Each message then also has this machine's time, so a switch's own clock does not matter.
calculate-latency: true

targets:
  leaf0:57400:
  leaf1:57400:
  spine0:57400:

subscriptions:
  ports:
    paths:
      - /interfaces/interface/state/counters
      - /interfaces/interface/ethernet/state/counters
      - /qos/interfaces/interface/output/queues/queue/state
    stream-mode: sample
    sample-interval: 1s
  neighbours:
    paths:
      - /lldp/state/system-name
      - /lldp/interfaces/interface/neighbors/neighbor/state/system-name
      - /lldp/interfaces/interface/neighbors/neighbor/state/port-id
    stream-mode: sample
    sample-interval: 30s

# Either one is enough.
outputs:
  file:
    type: file
    filename: /var/log/gnmic/switches.json
    format: json
    rotation: {max-size: 500, max-backups: 10, compress: true}
  prometheus:
    type: prometheus
    listen: 127.0.0.1:9804
    expiration: 90s
    strings-as-labels: true
