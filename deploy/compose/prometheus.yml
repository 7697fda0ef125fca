global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules/*.yaml]
alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
scrape_configs:
  - job_name: jitterscope
    static_configs: [{targets: ["jitterscope:9470"]}]
  - job_name: jitterscope-agent
    static_configs: [{targets: ["agent:9471"]}]
    # The alerts and dashboards identify an agent by its label `host`.
    relabel_configs:
      - {source_labels: [__address__], regex: "(.*):[0-9]+", target_label: host}
