# For any cluster: the lines that injection would add. Put your own jitterscope image in.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: your-training-image
          command: [torchrun, --nproc-per-node=8, train.py]
          resources:
            limits: {nvidia.com/gpu: 8}
          # Copy all that follows.
          volumeMounts:
            - {name: jitterscope-library, mountPath: /jitterscope/library, readOnly: true}
            - {name: jitterscope-shm, mountPath: /jitterscope/rings, subPath: jitterscope}
          env:
            - {name: CUDA_INJECTION64_PATH, value: /jitterscope/library/libjitterscope.so}
            - {name: NVTX_INJECTION64_PATH, value: /jitterscope/library/libjitterscope.so}
            - {name: JITTERSCOPE_RING_DIR, value: /jitterscope/rings}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            # These four are empty outside a JobSet.
            - name: JITTERSCOPE_JOBSET
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-name']"}}
            - name: JITTERSCOPE_JOBSET_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-uid']"}}
            - name: JITTERSCOPE_JOBSET_JOBS
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/global-replicas']"}}
            - name: JITTERSCOPE_JOBSET_RESTARTS
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/restart-attempt']"}}
            - name: JITTERSCOPE_WORKLOAD_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}
      volumes:
        - name: jitterscope-library
          emptyDir: {}
        - name: jitterscope-shm
          hostPath: {path: /dev/shm, type: Directory}
      initContainers:
        - name: jitterscope
          image: jitterscope:0.2.0
          command: [sh, -c, "install -d -m 3777 /shm/jitterscope; cp -f /opt/jitterscope/libjitterscope.so /library/"]
          resources:
            limits: {cpu: 100m, memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: jitterscope-library, mountPath: /library}
            - {name: jitterscope-shm, mountPath: /shm}
