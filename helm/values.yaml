# docs/deploy.md explains how these fit together.

image:
  # Build the repository's Dockerfile, and push it where your nodes can pull it.
  repository: jitterscope
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# embedded: one daemon with a disk. kafka: any number of workers over your brokers.
mode: embedded
logFormat: json

daemon:
  replicas: 1  # more only in Kafka mode, up to the topics' partitions
  gate: 10%  # the least slowdown to report
  maxJobs: 1000
  maxSources: 20000
  maxRequest: 8MiB
  # cupy sums the windowed statistics on a GPU. It takes one GPU for each replica, and the image
  # with the tag TAG-cupy, built with --build-arg EXTRAS=nvml,cupy.
  stats: numpy
  runtimeClassName: ""
  env: []  # any other option, such as {name: JITTERSCOPE_ADOPT_AFTER, value: 6h}
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 4Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The embedded daemon's log, snapshots and history.
persistence:
  enabled: true  # false forgets baselines and findings when the pod moves
  size: 4Gi
  maxDisk: 2GiB  # for the log and snapshots; with the two limits of history, keep it under the size
  storageClass: ""
  existingClaim: ""

# Past findings, runs and traces. In Kafka mode each worker has a copy of them, in its /tmp.
history:
  keep: 90d
  maxHistory: 1GiB
  maxEvidence: 512MiB

notify:
  publicUrl: ""  # where people reach the live page, for links in posts and alerts; if empty, the Service
  existingSecret: ""  # with the key `url`: a webhook to post findings to, such as Slack's
  after: 1m  # how long a finding must have been open

service:
  type: ClusterIP
  port: 9470

token:
  # A Secret with the key `token`. If empty, the chart makes one and keeps it over upgrades.
  existingSecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager makes, for NAME.NAMESPACE.svc.
  existingSecret: ""

kafka:
  brokers: ""  # HOST:PORT, with commas between several
  prefix: jitterscope  # of the topics' names
  partitions: 8  # of the topics that do not exist yet
  tls:
    enabled: false
    existingSecret: ""  # with ca.crt; if empty, the system's certificates
  sasl:
    mechanism: ""  # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
    user: ""
    existingSecret: ""  # with the key `password`

agent:
  enabled: true
  telemetry: true  # clocks, heat and power from NVML
  # Lets the agent count the processes on each GPU. Without it, findings list `contention` as untested.
  # The agent then also sees the command line of every process on its node.
  hostPID: false
  runtimeClassName: ""  # nvidia, where that is not the default runtime, as with GPU Operator 25.10
  env: []
  resources:
    requests: {cpu: 200m, memory: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  affinity: {}

injection:
  # Puts the collector into every pod with the label jitterscope/inject: "true". auto does so where the
  # cluster has MutatingAdmissionPolicy. Elsewhere, copy the lines from examples/job-by-hand.yaml.
  enabled: auto

monitoring:
  # ServiceMonitors and a PrometheusRule. auto makes them where the Prometheus operator is installed.
  enabled: auto
  # kube-prometheus-stack picks up only those that carry the name of its own release.
  labels:
    release: kube-prometheus-stack
  interval: 15s
  runbookUrl: ""  # a copy of daemon/web/runbook.md; if empty, the daemon's own page
  disabledAlerts: []

dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
  annotations: {}
