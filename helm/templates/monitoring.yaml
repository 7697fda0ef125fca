{{- if include "jitterscope.monitored" . }}
{{- $name := include "jitterscope.name" . }}
{{- range $part := .Values.agent.enabled | ternary (list "daemon" "agent") (list "daemon") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}-{{ $part }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ merge (include "jitterscope.labels" (list $ $part) | fromYaml) $.Values.monitoring.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "jitterscope.selector" (list $ $part) | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $.Values.monitoring.interval }}
      honorLabels: true
      {{- if eq $part "agent" }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: host}
      {{- else if $.Values.tls.existingSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ include "jitterscope.hostname" $ }}
        ca:
          secret: {name: {{ quote $.Values.tls.existingSecret }}, key: ca.crt}
      {{- end }}
---
{{- end }}
{{- $rules := .Files.Get "rules/jitterscope.yaml" | fromYaml }}
{{- range $group := $rules.groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- if $.Values.monitoring.runbookUrl }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $.Values.monitoring.runbookUrl (lower .alert)) }}
{{- end }}
{{- if not (has .alert $.Values.monitoring.disabledAlerts) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "jitterscope.labels" (list . "rules") | fromYaml) .Values.monitoring.labels | toJson }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
