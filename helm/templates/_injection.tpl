{{/* What a job's pod gains. examples/job-by-hand.yaml has the same lines. */}}
{{- define "jitterscope.injection" -}}
volumes:
  - name: jitterscope-library
    emptyDir: {}
  - name: jitterscope-shm
    hostPath: {path: /dev/shm, type: Directory}
initContainers:
  - name: jitterscope
    image: {{ include "jitterscope.image" . }}
    command: [sh, -c, "install -d -m 3777 /shm/jitterscope; cp -f /opt/jitterscope/libjitterscope.so /library/"]
    resources:
      limits: {cpu: 100m, memory: 32Mi}
    securityContext: {{- include "jitterscope.securityContext" . | nindent 6 }}
    volumeMounts:
      - {name: jitterscope-library, mountPath: /library}
      - {name: jitterscope-shm, mountPath: /shm}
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
{{- end }}

{{/* A value as a CEL literal. Those of a map must share one type, which dyn gives them. */}}
{{- define "jitterscope.cel" -}}
{{- if kindIs "map" . -}}
dyn({ {{- range $key, $value := . }}{{ toJson $key }}: {{ include "jitterscope.cel" $value }}, {{ end -}} })
{{- else if kindIs "slice" . -}}
dyn([{{ range . }}{{ include "jitterscope.cel" . }}, {{ end }}])
{{- else -}}
dyn({{ toJson . }})
{{- end }}
{{- end }}
