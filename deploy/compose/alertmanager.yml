route:
  receiver: on-call
  # One notification for a finding, however many GPUs it blames.
  group_by: [alertname, job_name, finding]
receivers:
  - name: on-call
    slack_configs:
      - api_url_file: /etc/alertmanager/slack/url  # slack/url, beside this file
        send_resolved: true
        title: &title '{{ .GroupLabels.alertname }} is {{ .Status }}'
        fallback: *title
        title_link: '{{ with index .Alerts 0 }}{{ or .Annotations.finding_url .Annotations.runbook_url }}{{ end }}'
        # Names stay text: no styles in it, and no mention or link of theirs.
        mrkdwn_in: [pretext]
        text: |-
          {{ range $number, $alert := .Alerts }}{{ if lt $number 10 -}}
          {{ .Annotations.summary | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{ end }}{{ end -}}
          {{ if gt (len .Alerts) 10 }}These are 10 of {{ len .Alerts }}.
          {{ end -}}
          Runbook: {{ (index .Alerts 0).Annotations.runbook_url }}
