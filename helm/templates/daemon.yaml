{{- $name := include "jitterscope.name" . }}
{{- $daemon := deepCopy .Values.daemon }}
{{- $kafka := eq .Values.mode "kafka" }}
{{- $cupy := eq $daemon.stats "cupy" }}
{{- $scheme := empty .Values.tls.existingSecret | ternary "HTTP" "HTTPS" }}
{{- if and (not $kafka) (gt (int $daemon.replicas) 1) }}
{{- fail "the embedded daemon is one process: set daemon.replicas=1, or mode=kafka" }}
{{- end }}
{{- $env := dict
  "JITTERSCOPE_LISTEN" ":9470"
  "JITTERSCOPE_DATA_DIR" "/data/state"
  "JITTERSCOPE_TOKEN_FILE" "/secrets/token"
  "JITTERSCOPE_LOG_FORMAT" .Values.logFormat
  "JITTERSCOPE_GATE" $daemon.gate
  "JITTERSCOPE_STATS" $daemon.stats
  "JITTERSCOPE_MAX_JOBS" (int $daemon.maxJobs)
  "JITTERSCOPE_MAX_SOURCES" (int $daemon.maxSources)
  "JITTERSCOPE_MAX_REQUEST" $daemon.maxRequest }}
{{- /* An upgrade with --reuse-values has neither of these two sections. */}}
{{- $history := merge (deepCopy (.Values.history | default dict)) (dict "keep" "90d" "maxHistory" "1GiB" "maxEvidence" "512MiB") }}
{{- $notify := .Values.notify | default dict }}
{{- $service := printf "%s://%s:%d" (lower $scheme) (include "jitterscope.hostname" .) (int .Values.service.port) }}
{{- $_ := merge $env (dict
  "JITTERSCOPE_KEEP_HISTORY" $history.keep
  "JITTERSCOPE_MAX_HISTORY" $history.maxHistory
  "JITTERSCOPE_MAX_EVIDENCE" $history.maxEvidence
  "JITTERSCOPE_PUBLIC_URL" ($notify.publicUrl | default $service)) }}
{{- if $notify.existingSecret }}
{{- $_ := merge $env (dict "JITTERSCOPE_WEBHOOK_FILE" "/secrets/webhook" "JITTERSCOPE_WEBHOOK_AFTER" ($notify.after | default "1m")) }}
{{- end }}
{{- if $kafka }}
{{- $_ := merge $env (include "jitterscope.kafkaEnv" . | fromYaml) }}
{{- $_ := set $env "JITTERSCOPE_KAFKA_PARTITIONS" (int .Values.kafka.partitions) }}
{{- else }}
{{- $_ := set $env "JITTERSCOPE_MAX_DISK" .Values.persistence.maxDisk }}
{{- end }}
{{- if .Values.tls.existingSecret }}
{{- $_ := merge $env (dict "JITTERSCOPE_TLS_CERT" "/secrets/tls.crt" "JITTERSCOPE_TLS_KEY" "/secrets/tls.key") }}
{{- end }}
{{- if $cupy }}
{{- $_ := set $env "CUPY_CACHE_DIR" "/tmp/cupy" }}
{{- $_ := merge $daemon (dict "resources" (dict "limits" (dict "nvidia.com/gpu" 1))) }}
{{- $_ := set $daemon "tolerations" (append ($daemon.tolerations | default list) (dict "key" "nvidia.com/gpu" "operator" "Exists")) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "jitterscope.labels" (list . "daemon") | nindent 4 }}
spec:
  replicas: {{ $daemon.replicas }}
  {{- if $kafka }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- else }}
  strategy: {type: Recreate}  # one daemon at a time may have the folder
  {{- end }}
  selector:
    matchLabels: {{- include "jitterscope.selector" (list . "daemon") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "jitterscope.labels" (list . "daemon") | nindent 8 }}
      annotations: {{ toJson $daemon.podAnnotations }}
    spec:
      {{- include "jitterscope.pod" (list . $daemon) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: daemon
          image: {{ include "jitterscope.image" . }}{{ if $cupy }}-cupy{{ end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [jitterscope, serve]
          env: {{- include "jitterscope.env" (list $env $daemon.env) | trim | nindent 12 }}
          ports:
            - {name: http, containerPort: 9470}
          # It answers nothing until it has recovered its state.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 10
          resources: {{ toJson $daemon.resources }}
          securityContext: {{- include "jitterscope.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        {{- if and (not $kafka) .Values.persistence.enabled }}
        - name: data
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        - name: secrets
          projected:
            sources:
              - secret: {name: {{ include "jitterscope.tokenSecret" . | quote }}, items: [{key: token, path: token}]}
              {{- with $notify.existingSecret }}
              - secret: {name: {{ quote . }}, items: [{key: url, path: webhook}]}
              {{- end }}
              {{- with .Values.tls.existingSecret }}
              - secret: {name: {{ quote . }}, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}
              {{- end }}
              {{- if $kafka }}
              {{- include "jitterscope.kafkaSecrets" . | nindent 14 }}
              {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "jitterscope.labels" (list . "daemon") | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "jitterscope.selector" (list . "daemon") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
