# Prometheus 2.42 or later loads this file as it is. daemon/web/runbook.md has an entry for each alert.
# Links begin with the daemon's --public-url, which it exports as jitterscope_page_info.
groups:
  - name: jitterscope-jobs
    rules:
      - alert: JitterscopeStraggler
        expr: >-
          max without (instance, pod) (jitterscope_finding_open{kind="straggler", job_kind!="server"})
          * on (job_name, run, finding) group_left ()
          max by (job_name, run, finding) (jitterscope_finding_slowdown_ratio)
        for: 1m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if eq $labels.cause "network" }}Test
            {{ if eq $labels.link "nic" }}the NIC of rank {{ $labels.rank }} on
            {{- else if eq $labels.link "uplink" }}the uplink of
            {{- else if eq $labels.link "nvlink" }}the NVLinks of rank {{ $labels.rank }} on
            {{- else }}the links of rank {{ $labels.rank }} on{{ end }} {{ or $labels.host "its host" }}:
            slow transfers make each step of {{ $labels.job_name }} {{ humanizePercentage $value }} slower.
            {{- else }}{{ if match "^(thermal|power|clock|device)$" $labels.cause }}Drain{{ else }}Check{{ end }}
            {{ or $labels.UUID (printf "GPU %s" (or $labels.gpu "?")) }} on {{ or $labels.host "its host" }}:
            rank {{ $labels.rank }} makes each step of {{ $labels.job_name }} {{ humanizePercentage $value }} slower.{{ end }}
            Cause: {{ $labels.cause }}.
          description: &details >-
            Finding {{ $labels.finding }} in run {{ $labels.run }}. The live page and `jitterscope findings` have its
            evidence and advice. If it is the new normal: jitterscope findings accept {{ $labels.finding }}
            {{- with query "jitterscope_page_info" }} --from {{ . | first | label "url" }}{{ end }}
          finding_url: &finding >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}{{ end }}/?job={{ urlquery $labels.job_name }}&finding={{ $labels.finding }}
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopestraggler

      - alert: JitterscopeRegression
        expr: >-
          max without (instance, pod) (jitterscope_finding_open{kind="regression", job_kind!="server"})
          * on (job_name, run, finding) group_left ()
          max by (job_name, run, finding) (jitterscope_finding_slowdown_ratio)
        for: 1m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Each step of {{ $labels.job_name }} is {{ humanizePercentage $value }} slower, and no one rank is to blame.
            Cause: {{ $labels.cause }}.
            {{ if match "^(thermal|power|clock|device|contention)$" $labels.cause }}Check its nodes.
            {{- else if eq $labels.link "nvlink" }}Check NVLink on its nodes.
            {{- else if eq $labels.cause "network" }}Check the fabric between its nodes.
            {{- else }}Ask its owner what has changed.{{ end }}
          description: *details
          finding_url: *finding
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscoperegression

      - alert: JitterscopeJitter
        expr: >-
          max without (instance, pod) (jitterscope_finding_open{kind="jitter", job_kind!="server"})
          * on (job_name, run, finding) group_left ()
          max by (job_name, run, finding) (jitterscope_finding_slowdown_ratio)
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.rank }}Check rank {{ $labels.rank }} on {{ or $labels.host "its host" }}:
            {{- else }}Check the whole job:{{ end }}
            some steps of {{ $labels.job_name }} stall, which makes the mean step {{ humanizePercentage $value }} slower.
            Cause: {{ $labels.cause }}.
          description: *details
          finding_url: *finding
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopejitter

      - alert: JitterscopeHang
        expr: >-
          max without (instance, pod) (jitterscope_finding_open{kind="hang"})
          * on (job_name, run, finding) group_left ()
          max by (job_name, run, finding) (jitterscope_finding_slowdown_ratio)
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if $labels.job_kind }}{{ with $labels.replica_name }}Replica {{ . }}{{ else }}A replica{{ end }} of
            {{ $labels.job_name }} has hung: take it out of rotation.{{ else }}{{ $labels.job_name }} has hung.{{ end }}
            {{ if $labels.rank }}Rank {{ $labels.rank }} on {{ or $labels.host "its host" }}
            {{ if eq $labels.cause "host" }}stopped on the host, or launched other collectives than the rest: take its stack trace
            {{- else if eq $labels.cause "device" }}is stuck on {{ or $labels.UUID "its GPU" }}: look for Xid errors
            {{- else if eq $labels.cause "network" }}is in a transfer that does not finish: check its links
            {{- else }}went silent, or it and others wait for each other: check that its node and its process are alive{{ end }}
            {{- else if eq $labels.cause "network" }}Every rank is in a transfer that does not finish: check the fabric
            {{- else }}The records do not show which rank holds it up: dump NCCL's flight recorder{{ end }},
            then restart {{ if $labels.job_kind }}the replica{{ else }}the job{{ end }}.
          description: *details
          finding_url: *finding
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopehang

      - alert: JitterscopeSlowReplica
        expr: >-
          max without (instance, pod) (jitterscope_finding_open{kind!="hang", job_kind="server", rank!=""})
          * on (job_name, run, finding) group_left ()
          max by (job_name, run, finding) (jitterscope_finding_slowdown_ratio)
        for: 1m
        keep_firing_for: 2m
        labels:
          severity: '{{ if eq $labels.kind "jitter" }}warning{{ else }}critical{{ end }}'
        annotations:
          summary: >-
            Take {{ with $labels.replica_name }}replica {{ . }}{{ else }}the replica{{ end }} of {{ $labels.job_name }}
            on {{ or $labels.host "its host" }} out of rotation: the same work takes {{ humanizePercentage $value }} longer.
            Cause: {{ $labels.cause }}.
            {{ if match "^(thermal|power|clock|device)$" $labels.cause }}Then drain
            {{ or $labels.UUID (printf "GPU %s" (or $labels.gpu "?")) }}.
            {{- else if eq $labels.cause "network" }}Then test the links between its GPUs.
            {{- else }}Leave its node in service.{{ end }}
          description: *details
          finding_url: *finding
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopeslowreplica

      - alert: JitterscopeSlowServer
        expr: >-
          max without (instance, pod) (jitterscope_finding_open{kind!="hang", job_kind="server", rank=""})
          * on (job_name, run, finding) group_left ()
          max by (job_name, run, finding) (jitterscope_finding_slowdown_ratio)
        for: 1m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            The same work takes {{ humanizePercentage $value }} longer on all of {{ $labels.job_name }}.
            Cause: {{ $labels.cause }}.
            {{ if match "^(thermal|power|clock|device|contention)$" $labels.cause }}Check its nodes.
            {{- else if eq $labels.cause "network" }}Check the links between its GPUs.
            {{- else }}Ask its owner what has changed, such as the engine's version or flags.{{ end }}
          description: *details
          finding_url: *finding
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopeslowserver

      - alert: JitterscopeGpuSlowInSeveralJobs
        expr: >-
          count by (host, UUID) (max by (host, UUID, job_name) (
          max_over_time(jitterscope_finding_open{kind!="hang", cause=~"thermal|power|clock|device", UUID!=""}[1d])
          )) > 1
        for: 1m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Drain and test {{ $labels.UUID }} on {{ or $labels.host "its host" }}:
            it has slowed {{ $value }} jobs within a day.
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopegpuslowinseveraljobs

  - name: jitterscope-pipeline
    rules:
      - alert: JitterscopeAgentSilent
        expr: >-
          sum without (instance, pod, job_name) (jitterscope_silent_sources) > 0
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Check the agent on {{ or $labels.host "an unnamed host" }}, and the node itself:
            {{ $value }} of its job processes have stopped reporting, and are not being judged.
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopeagentsilent

      - alert: JitterscopeAgentDown
        expr: >-
          max by (job, host) (up) == 0
          and on (job, host) last_over_time(jitterscope_agent_build_info[1d])
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Restart the agent on {{ or $labels.host "every node" }}: it does not answer, so no job there is watched.
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopeagentdown

      - alert: JitterscopeAgentCannotSend
        expr: >-
          min without (instance, pod) (jitterscope_agent_sending) == 0
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Read the log of the agent on {{ or $labels.host "each node" }}: it cannot deliver, and its rings are filling.
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopeagentcannotsend

      - alert: JitterscopeCollectorStopped
        expr: >-
          sum without (instance, pod) (jitterscope_agent_stopped_rings) > 0
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: '{{ if eq $labels.reason "other_profiler" }}info{{ else }}warning{{ end }}'
        annotations:
          summary: >-
            {{ $value }} job processes on {{ or $labels.host "an unnamed host" }} run untraced ({{ $labels.reason }}).
            {{ if eq $labels.reason "other_profiler" }}They use a profiler of their own, and are not watched until they restart.
            {{- else if eq $labels.reason "no_cupti" }}Install libcupti in the job's image, or set JITTERSCOPE_CUPTI.
            {{- else if eq $labels.reason "refused" }}Read the job's stderr, and check that its libcupti fits the driver.
            {{- else }}CUPTI has failed: restart the job to watch it again, and report the job's stderr.{{ end }}
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopecollectorstopped

      - alert: JitterscopeCollectorDropping
        expr: >-
          sum without (instance, pod) (increase(jitterscope_agent_dropped_total[10m])) > 0
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Jobs on {{ or $labels.host "an unnamed host" }} have lost records ({{ $labels.reason }}).
            {{ if eq $labels.reason "ring_full" }}Check that the agent can send and has CPU, or raise JITTERSCOPE_RING_MB in the job.
            {{- else if eq $labels.reason "in_cupti" }}CUPTI had no room: give the job more CPU, or set JITTERSCOPE_WHOLE_GRAPHS=1 in it.
            {{- else if eq $labels.reason "untimed" }}If no job has just ended with work running, check the GPU's free memory.
            {{- else if eq $labels.reason "ranges" }}The job opens too many NVTX ranges: turn its annotations off.
            {{- else if eq $labels.reason "unreadable" }}CUPTI could not read its own buffers: report the job's CUDA version.
            {{- else if eq $labels.reason "garbled" }}Find what else writes in the rings' folder.
            {{- else }}Read the agent's log.{{ end }}
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopecollectordropping

      # Any job has a few of either. It takes 1% of its kernels, or steps that fill a tenth of one rank's time.
      - alert: JitterscopeJobUnjudged
        expr: >-
          sum without (instance, pod, topic, partition) (rate(jitterscope_job_skipped_total{reason="late"}[5m]))
          > on (job_name) group_left () 0.01 * sum by (job_name) (rate(jitterscope_kernels_total[5m]))
          or (
          sum without (instance, pod, topic, partition) (rate(jitterscope_job_skipped_total{reason="unjudged_steps"}[5m])) > 0
          unless on (job_name)
          sum by (job_name) (rate(jitterscope_job_skipped_total{reason="unjudged_steps"}[5m]))
          * max by (job_name) (jitterscope_step_seconds) < 0.1
          )
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            A slowdown of {{ $labels.job_name }} could go unseen.
            {{ if eq $labels.reason "late" }}Its records keep coming late: check whether a clock on its nodes was set back.
            {{- else }}Its work keeps going unjudged: look for lost records, or a rank whose agent lags.{{ end }}
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopejobunjudged

      - alert: JitterscopeDown
        expr: >-
          min without (instance, pod) (jitterscope_ready) == 0 or absent(jitterscope_ready)
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            Check the jitterscope daemon, its /readyz and its disk: it is down or not ready, so slowdowns go unseen.
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopedown

      - alert: JitterscopeLagging
        expr: >-
          sum without (instance, pod, topic, partition) (jitterscope_consumer_lag_records) > 5000
          or max without (instance, pod) (jitterscope_backlog_bytes) > 8 * 1024 * 1024
          or sum without (instance, pod, result) (rate(jitterscope_writes_total{result="unavailable"}[5m])) > 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Give jitterscope more CPU, or in Kafka mode more workers: it is behind, so findings come late.
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopelagging

      # A daemon finds most losses as it starts or takes over, before its first scrape, and `increase` cannot
      # see the value that a series begins with. So each counter is also compared with the previous pod's.
      - alert: JitterscopeRecordsLost
        expr: >-
          sum without (instance, pod, topic, partition) (
          increase(jitterscope_skipped_total{reason=~"lost|dropped|refused"}[10m])
          ) > 0
          or sum without (instance, pod, topic, partition) (increase(jitterscope_losses_total[10m])) > 0
          or sum without (topic, partition) (
          max without (instance, pod) (jitterscope_skipped_total{reason=~"lost|dropped|refused"})
          > max without (instance, pod) (
          last_over_time(jitterscope_skipped_total{reason=~"lost|dropped|refused"}[1d] offset 10m)
          ))
          or sum without (topic, partition) (
          max without (instance, pod) (jitterscope_losses_total)
          > max without (instance, pod) (last_over_time(jitterscope_losses_total[1d] offset 10m))
          )
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            jitterscope has lost records ({{ $labels.reason }}), so some work was not judged.
            {{ if eq $labels.reason "dropped" }}JitterscopeCollectorDropping has the node and the remedy.
            {{- else if eq $labels.reason "refused" }}Raise --max-jobs or --max-sources.
            {{- else if eq $labels.reason "expired" }}Add workers, or keep the topics for longer.
            {{- else }}Read the daemon's log.{{ end }}
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscoperecordslost

      - alert: JitterscopeDeadLetters
        expr: >-
          sum without (instance, pod, topic, partition) (increase(jitterscope_dead_letters_total[10m])) > 0
          or sum without (topic, partition) (
          max without (instance, pod) (jitterscope_dead_letters_total)
          > max without (instance, pod) (last_over_time(jitterscope_dead_letters_total[1d] offset 10m))
          )
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Read the workers' logs and the dead-letter topic: jitterscope could not use some messages ({{ $labels.reason }}).
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopedeadletters

      - alert: JitterscopeWritesRefused
        expr: >-
          sum without (instance, pod) (
          rate(jitterscope_writes_total{result=~"unauthorized|malformed|too_large"}[5m])
          ) > 0
          or label_replace(
          sum without (instance, pod, topic, partition) (rate(jitterscope_job_refused_total[5m])) > 0,
          "result", "over_limit", "", ""
          )
          or (
          sum without (instance, pod) (rate(jitterscope_writes_total{result="over_limit"}[5m])) > 0
          unless on () rate(jitterscope_job_refused_total[5m]) > 0
          )
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.job_name }}jitterscope has no room for {{ $labels.job_name }}, which is not watched.
            Raise --max-jobs or --max-sources.
            {{- else }}jitterscope keeps refusing a sender ({{ $labels.result }}).
            Check the agents' token and version, and the daemon's limits.{{ end }}
          runbook_url: >-
            {{ with query "jitterscope_page_info or on () last_over_time(jitterscope_page_info[1d])" }}
            {{- . | first | label "url" }}/runbook{{ else }}daemon/web/runbook.md{{ end }}#jitterscopewritesrefused
