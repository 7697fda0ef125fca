{{- if .Values.agent.enabled }}
{{- $name := printf "%s-agent" (include "jitterscope.name" .) }}
{{- $kafka := eq .Values.mode "kafka" }}
{{- $env := dict
  "JITTERSCOPE_LISTEN" ":9471"
  "JITTERSCOPE_RING_DIR" "/rings"
  "JITTERSCOPE_HOST" (dict "fieldRef" (dict "fieldPath" "spec.nodeName"))
  "JITTERSCOPE_LOG_FORMAT" .Values.logFormat
  "JITTERSCOPE_TELEMETRY" (toString .Values.agent.telemetry) }}
{{- if .Values.agent.telemetry }}
{{- $_ := merge $env (dict "NVIDIA_VISIBLE_DEVICES" "all" "NVIDIA_DRIVER_CAPABILITIES" "utility") }}
{{- end }}
{{- if $kafka }}
{{- $_ := merge $env (include "jitterscope.kafkaEnv" . | fromYaml) }}
{{- else }}
{{- $scheme := empty .Values.tls.existingSecret | ternary "http" "https" }}
{{- $_ := set $env "JITTERSCOPE_TO" (printf "%s://%s:%v" $scheme (include "jitterscope.hostname" .) .Values.service.port) }}
{{- $_ := set $env "JITTERSCOPE_TOKEN_FILE" "/secrets/token" }}
{{- $_ := set $env "JITTERSCOPE_TLS_CA" (and .Values.tls.existingSecret "/secrets/ca.crt") }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "jitterscope.labels" (list . "agent") | nindent 4 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {{- include "jitterscope.selector" (list . "agent") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "jitterscope.labels" (list . "agent") | nindent 8 }}
      annotations: {{ toJson .Values.agent.podAnnotations }}
    spec:
      {{- include "jitterscope.pod" (list . .Values.agent) | nindent 6 }}
      {{- if .Values.agent.hostPID }}
      hostPID: true
      {{- end }}
      # The kubelet would make the folder as root. Made by our user, with setgid, it lets an agent that is
      # not root read and remove every job's rings. Only this container sees the rest of /dev/shm.
      initContainers:
        - name: rings
          image: {{ include "jitterscope.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [install, -d, -m, "3777", /shm/jitterscope]
          resources: {{ toJson .Values.agent.resources }}
          securityContext: {{- include "jitterscope.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: shm, mountPath: /shm}
      containers:
        - name: agent
          image: {{ include "jitterscope.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [jitterscope, agent]
          env: {{- include "jitterscope.env" (list $env .Values.agent.env) | trim | nindent 12 }}
          ports:
            - {name: http, containerPort: 9471}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          resources: {{ toJson .Values.agent.resources }}
          securityContext: {{- include "jitterscope.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: shm, mountPath: /rings, subPath: jitterscope}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: shm
          hostPath: {path: /dev/shm, type: Directory}
        - {name: tmp, emptyDir: {}}
        - name: secrets
          projected:
            sources:
              {{- if $kafka }}
              {{- include "jitterscope.kafkaSecrets" . | trim | default "[]" | nindent 14 }}
              {{- else }}
              - secret: {name: {{ include "jitterscope.tokenSecret" . | quote }}, items: [{key: token, path: token}]}
              {{- with .Values.tls.existingSecret }}
              - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
              {{- end }}
              {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "jitterscope.labels" (list . "agent") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "jitterscope.selector" (list . "agent") | nindent 4 }}
  ports:
    - {name: http, port: 9471, targetPort: http}
{{- end }}
