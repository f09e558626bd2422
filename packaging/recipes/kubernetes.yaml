# An init container copies nccl-skew into a volume, so the training image stays as it is.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    metadata:
      annotations:
        nccl-skew/enable: "1"  # "0" opts this job out
        nccl-skew/traffic-class: ""  # such as "104", for a queue of the job's own
    spec:
      restartPolicy: Never
      initContainers:
        - name: nccl-skew
          image: REGISTRY/nccl-skew
          command: [cp, -R, /opt/nccl-skew/., /nccl-skew]
          volumeMounts:
            - {name: nccl-skew, mountPath: /nccl-skew}
      containers:
        - name: train
          image: REGISTRY/train
          command: [torchrun, --nproc-per-node, "8", train.py]
          resources:
            limits: {nvidia.com/gpu: 8}
          env:
            - {name: NCCL_PROFILER_PLUGIN, value: /nccl-skew/lib/libnccl-profiler-skew.so}
            - {name: NCCL_SKEW_DIR, value: /traces}
            - name: NCCL_SKEW_ENABLE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['nccl-skew/enable']"}}
            - name: NCCL_SKEW_TRAFFIC_CLASS
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['nccl-skew/traffic-class']"}}
            - name: NCCL_IB_TC
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['nccl-skew/traffic-class']"}}
            - name: NCCL_SKEW_HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NCCL_SKEW_JOB
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
          volumeMounts:
            - {name: nccl-skew, mountPath: /nccl-skew, readOnly: true}
            - {name: traces, mountPath: /traces}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: nccl-skew, emptyDir: {}}
        - {name: traces, persistentVolumeClaim: {claimName: traces}}
        # Before NCCL 2.31, GPU stamps need 33 MiB here for each rank of each communicator.
        - {name: shm, emptyDir: {medium: Memory}}
