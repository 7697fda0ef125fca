# promtool test rules tests/deploy/rules_test.yaml
rule_files: [../../helm/rules/jitterscope.yaml]
evaluation_interval: 1m
tests:
  - name: a straggler stays one alert while its job moves between workers, and then resolves
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="train", run="1", finding="f1", kind="straggler", cause="thermal", rank="5", host="n1", UUID="GPU-a", pod="a"}'
        values: 1x4 stale
      - series: 'jitterscope_finding_slowdown_ratio{job_name="train", run="1", finding="f1", pod="a"}'
        values: 0.25x4 stale
      - series: 'jitterscope_finding_open{job_name="train", run="1", finding="f1", kind="straggler", cause="thermal", rank="5", host="n1", UUID="GPU-a", pod="b"}'
        values: _x6 1x3 stale
      - series: 'jitterscope_finding_slowdown_ratio{job_name="train", run="1", finding="f1", pod="b"}'
        values: _x6 0.25x3 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: JitterscopeStraggler}
      - eval_time: 1m
        alertname: JitterscopeStraggler
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, rank: "5", host: n1, UUID: GPU-a, kind: straggler, cause: thermal, severity: critical}
            exp_annotations:
              summary: "Drain GPU-a on n1: rank 5 makes each step of train 25% slower. Cause: thermal."
              description: &details "Finding f1 in run 1. The live page and `jitterscope findings` have its evidence and advice. If it is the new normal: jitterscope findings accept f1"
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler
      - eval_time: 5m
        alertname: JitterscopeStraggler
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, rank: "5", host: n1, UUID: GPU-a, kind: straggler, cause: thermal, severity: critical}
            exp_annotations:
              summary: "Drain GPU-a on n1: rank 5 makes each step of train 25% slower. Cause: thermal."
              description: *details
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler
      - eval_time: 11m
        alertname: JitterscopeStraggler
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, rank: "5", host: n1, UUID: GPU-a, kind: straggler, cause: thermal, severity: critical}
            exp_annotations:
              summary: "Drain GPU-a on n1: rank 5 makes each step of train 25% slower. Cause: thermal."
              description: *details
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler
      - {eval_time: 13m, alertname: JitterscopeStraggler}
      - {eval_time: 5m, alertname: JitterscopeRegression}

  - name: links lead to the daemon, even for a day after it has gone
    interval: 1m
    input_series:
      - series: 'jitterscope_page_info{url="https://gpu.example/js"}'
        values: 1x4 stale
      - series: 'jitterscope_finding_open{job_name="a/b&c", run="1", finding="f1", kind="hang", cause="host"}'
        values: 1x4 stale
      - series: 'jitterscope_finding_slowdown_ratio{job_name="a/b&c", run="1", finding="f1"}'
        values: 1x4 stale
    alert_rule_test:
      - eval_time: 1m
        alertname: JitterscopeHang
        exp_alerts:
          - exp_labels: {job_name: a/b&c, run: "1", finding: f1, kind: hang, cause: host, severity: critical}
            exp_annotations:
              summary: "a/b&c has hung. The records do not show which rank holds it up: dump NCCL's flight recorder, then restart the job."
              description: "Finding f1 in run 1. The live page and `jitterscope findings` have its evidence and advice. If it is the new normal: jitterscope findings accept f1 --from https://gpu.example/js"
              finding_url: https://gpu.example/js/?job=a%2Fb%26c&finding=f1
              runbook_url: https://gpu.example/js/runbook#jitterscopehang
      - eval_time: 60m
        alertname: JitterscopeDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Check the jitterscope daemon, its /readyz and its disk: it is down or not ready, so slowdowns go unseen."
              runbook_url: https://gpu.example/js/runbook#jitterscopedown

  - name: a slow data loader is no reason to drain a GPU
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="train", run="1", finding="f1", kind="straggler", cause="input", rank="5", gpu="1", pod="a"}'
        values: 1x20
      - series: 'jitterscope_finding_slowdown_ratio{job_name="train", run="1", finding="f1", pod="a"}'
        values: 0.25x20
    alert_rule_test:
      - eval_time: 1m
        alertname: JitterscopeStraggler
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, rank: "5", gpu: "1", kind: straggler, cause: input, severity: critical}
            exp_annotations:
              summary: "Check GPU 1 on its host: rank 5 makes each step of train 25% slower. Cause: input."
              description: *details
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler

  - name: a regression
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="train", run="1", finding="f1", kind="regression", cause="network", pod="a"}'
        values: 1x20
      - series: 'jitterscope_finding_slowdown_ratio{job_name="train", run="1", finding="f1", pod="a"}'
        values: 0.25x20
    alert_rule_test:
      - {eval_time: 0m, alertname: JitterscopeRegression}
      - eval_time: 1m
        alertname: JitterscopeRegression
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, kind: regression, cause: network, severity: warning}
            exp_annotations:
              summary: "Each step of train is 25% slower, and no one rank is to blame. Cause: network. Check the fabric between its nodes."
              description: *details
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscoperegression

  - name: jitter
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="train", run="1", finding="f1", kind="jitter", cause="pause", rank="5", host="n1", UUID="GPU-a", pod="a"}'
        values: 1x20
      - series: 'jitterscope_finding_slowdown_ratio{job_name="train", run="1", finding="f1", pod="a"}'
        values: 0.25x20
    alert_rule_test:
      - {eval_time: 4m, alertname: JitterscopeJitter}
      - eval_time: 5m
        alertname: JitterscopeJitter
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, rank: "5", host: n1, UUID: GPU-a, kind: jitter, cause: pause, severity: warning}
            exp_annotations:
              summary: "Check rank 5 on n1: some steps of train stall, which makes the mean step 25% slower. Cause: pause."
              description: *details
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopejitter

  - name: a hang fires at once
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="train", run="1", finding="f1", kind="hang", cause="unexplained", rank="5", host="n1", UUID="GPU-a", pod="a"}'
        values: 1x20
      - series: 'jitterscope_finding_slowdown_ratio{job_name="train", run="1", finding="f1", pod="a"}'
        values: 0.25x20
    alert_rule_test:
      - eval_time: 0m
        alertname: JitterscopeHang
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, rank: "5", host: n1, UUID: GPU-a, kind: hang, cause: unexplained, severity: critical}
            exp_annotations:
              summary: "train has hung. Rank 5 on n1 went silent, or it and others wait for each other: check that its node and its process are alive, then restart the job."
              description: *details
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopehang

  - name: a hang with no rank to blame
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="train", run="1", finding="f1", kind="hang", cause="unexplained", pod="a"}'
        values: 1x20
      - series: 'jitterscope_finding_slowdown_ratio{job_name="train", run="1", finding="f1", pod="a"}'
        values: 0.25x20
    alert_rule_test:
      - eval_time: 0m
        alertname: JitterscopeHang
        exp_alerts:
          - exp_labels: {job_name: train, run: "1", finding: f1, kind: hang, cause: unexplained, severity: critical}
            exp_annotations:
              summary: "train has hung. The records do not show which rank holds it up: dump NCCL's flight recorder, then restart the job."
              description: *details
              finding_url: /?job=train&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopehang

  - name: a slow link is tested, and its GPU is not drained
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="straggler", cause="network", link="nic", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="straggler", cause="network", link="uplink", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="straggler", cause="network", link="nvlink", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="straggler", cause="network", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_slowdown_ratio{job_name="a", run="1", finding="f1"}'
        values: 0.25x9
    alert_rule_test:
      - eval_time: 6m
        alertname: JitterscopeStraggler
        exp_alerts:
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: straggler, cause: network, link: nic, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Test the NIC of rank 5 on n1: slow transfers make each step of a 25% slower. Cause: network."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: straggler, cause: network, link: uplink, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Test the uplink of n1: slow transfers make each step of a 25% slower. Cause: network."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: straggler, cause: network, link: nvlink, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Test the NVLinks of rank 5 on n1: slow transfers make each step of a 25% slower. Cause: network."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: straggler, cause: network, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Test the links of rank 5 on n1: slow transfers make each step of a 25% slower. Cause: network."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopestraggler

  - name: slow links everywhere
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="regression", cause="network", link="fabric"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="regression", cause="network", link="nvlink"}'
        values: 1x9
      - series: 'jitterscope_finding_slowdown_ratio{job_name="a", run="1", finding="f1"}'
        values: 0.25x9
    alert_rule_test:
      - eval_time: 6m
        alertname: JitterscopeRegression
        exp_alerts:
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: regression, cause: network, link: fabric, severity: warning}
            exp_annotations:
              summary: "Each step of a is 25% slower, and no one rank is to blame. Cause: network. Check the fabric between its nodes."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscoperegression
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: regression, cause: network, link: nvlink, severity: warning}
            exp_annotations:
              summary: "Each step of a is 25% slower, and no one rank is to blame. Cause: network. Check NVLink on its nodes."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscoperegression

  - name: each cause of a hang has its own advice
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="hang", cause="host", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="hang", cause="device", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="hang", cause="network", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="hang", cause="network"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="hang", cause="device", job_kind="server", replica_name="pod-1", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_slowdown_ratio{job_name="a", run="1", finding="f1"}'
        values: 0.25x9
    alert_rule_test:
      - {eval_time: 6m, alertname: JitterscopeSlowReplica}
      - eval_time: 6m
        alertname: JitterscopeHang
        exp_alerts:
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: hang, cause: host, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "a has hung. Rank 5 on n1 stopped on the host, or launched other collectives than the rest: take its stack trace, then restart the job."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopehang
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: hang, cause: device, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "a has hung. Rank 5 on n1 is stuck on GPU-a: look for Xid errors, then restart the job."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopehang
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: hang, cause: network, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "a has hung. Rank 5 on n1 is in a transfer that does not finish: check its links, then restart the job."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopehang
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: hang, cause: network, severity: critical}
            exp_annotations:
              summary: "a has hung. Every rank is in a transfer that does not finish: check the fabric, then restart the job."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopehang
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: hang, cause: device, job_kind: server, replica_name: pod-1, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Replica pod-1 of a has hung: take it out of rotation. Rank 5 on n1 is stuck on GPU-a: look for Xid errors, then restart the replica."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopehang

  - name: a slow replica leaves the rotation, and only bad hardware is drained
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="straggler", cause="thermal", job_kind="server", replica_name="pod-1", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="straggler", cause="kernel", job_kind="server", replica_name="pod-1", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="straggler", cause="network", job_kind="server", replica_name="pod-1", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="jitter", cause="pause", job_kind="server", replica_name="pod-1", rank="5", host="n1", UUID="GPU-a"}'
        values: 1x9
      - series: 'jitterscope_finding_slowdown_ratio{job_name="a", run="1", finding="f1"}'
        values: 0.25x9
    alert_rule_test:
      - {eval_time: 6m, alertname: JitterscopeStraggler}
      - {eval_time: 6m, alertname: JitterscopeJitter}
      - {eval_time: 6m, alertname: JitterscopeSlowServer}
      - eval_time: 6m
        alertname: JitterscopeSlowReplica
        exp_alerts:
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: straggler, cause: thermal, job_kind: server, replica_name: pod-1, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Take replica pod-1 of a on n1 out of rotation: the same work takes 25% longer. Cause: thermal. Then drain GPU-a."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopeslowreplica
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: straggler, cause: kernel, job_kind: server, replica_name: pod-1, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Take replica pod-1 of a on n1 out of rotation: the same work takes 25% longer. Cause: kernel. Leave its node in service."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopeslowreplica
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: straggler, cause: network, job_kind: server, replica_name: pod-1, rank: "5", host: n1, UUID: GPU-a, severity: critical}
            exp_annotations:
              summary: "Take replica pod-1 of a on n1 out of rotation: the same work takes 25% longer. Cause: network. Then test the links between its GPUs."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopeslowreplica
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: jitter, cause: pause, job_kind: server, replica_name: pod-1, rank: "5", host: n1, UUID: GPU-a, severity: warning}
            exp_annotations:
              summary: "Take replica pod-1 of a on n1 out of rotation: the same work takes 25% longer. Cause: pause. Leave its node in service."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopeslowreplica

  - name: a whole server
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="regression", cause="kernel", job_kind="server"}'
        values: 1x9
      - series: 'jitterscope_finding_open{job_name="a", run="1", finding="f1", kind="jitter", cause="power", job_kind="server"}'
        values: 1x9
      - series: 'jitterscope_finding_slowdown_ratio{job_name="a", run="1", finding="f1"}'
        values: 0.25x9
    alert_rule_test:
      - {eval_time: 6m, alertname: JitterscopeRegression}
      - {eval_time: 6m, alertname: JitterscopeJitter}
      - {eval_time: 6m, alertname: JitterscopeSlowReplica}
      - eval_time: 6m
        alertname: JitterscopeSlowServer
        exp_alerts:
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: regression, cause: kernel, job_kind: server, severity: warning}
            exp_annotations:
              summary: "The same work takes 25% longer on all of a. Cause: kernel. Ask its owner what has changed, such as the engine's version or flags."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopeslowserver
          - exp_labels: {job_name: a, run: "1", finding: f1, kind: jitter, cause: power, job_kind: server, severity: warning}
            exp_annotations:
              summary: "The same work takes 25% longer on all of a. Cause: power. Check its nodes."
              description: *details
              finding_url: /?job=a&finding=f1
              runbook_url: daemon/web/runbook.md#jitterscopeslowserver

  - name: a job that finds no room is named, once, in either mode
    interval: 1m
    input_series:
      - series: 'jitterscope_writes_total{result="over_limit"}'
        values: 0+5x15
      - series: 'jitterscope_job_refused_total{job_name="a"}'
        values: 1+5x15
      - series: 'jitterscope_job_refused_total{job_name="b", topic="events", partition="1", pod="a"}'
        values: 1+5x15
      - series: 'jitterscope_job_refused_total{job_name="long ago"}'
        values: 7x15
    alert_rule_test:
      - eval_time: 12m
        alertname: JitterscopeWritesRefused
        exp_alerts:
          - exp_labels: {job_name: a, result: over_limit, severity: warning}
            exp_annotations:
              summary: "jitterscope has no room for a, which is not watched. Raise --max-jobs or --max-sources."
              runbook_url: daemon/web/runbook.md#jitterscopewritesrefused
          - exp_labels: {job_name: b, result: over_limit, severity: warning}
            exp_annotations:
              summary: "jitterscope has no room for b, which is not watched. Raise --max-jobs or --max-sources."
              runbook_url: daemon/web/runbook.md#jitterscopewritesrefused

  - name: what is left out on purpose is no loss
    interval: 1m
    input_series:
      - series: 'jitterscope_skipped_total{reason="other_work"}'
        values: 0+900x30
      - series: 'jitterscope_job_skipped_total{job_name="a", reason="other_work"}'
        values: 0+900x30
      - series: 'jitterscope_skipped_total{reason="clock_steps"}'
        values: 0+900x30
      - series: 'jitterscope_job_skipped_total{job_name="a", reason="clock_steps"}'
        values: 0+900x30
      - series: 'jitterscope_skipped_total{reason="forgotten_names"}'
        values: 0+900x30
      - series: 'jitterscope_job_skipped_total{job_name="a", reason="forgotten_names"}'
        values: 0+900x30
      - series: 'jitterscope_stopped_sources{job_name="a", host="n1", reason="other_profiler"}'
        values: 8x30
    alert_rule_test:
      - {eval_time: 25m, alertname: JitterscopeRecordsLost}
      - {eval_time: 25m, alertname: JitterscopeJobUnjudged}
      - {eval_time: 25m, alertname: JitterscopeAgentSilent}

  - name: only a GPU that is itself slow in two jobs alerts
    interval: 1m
    input_series:
      - series: 'jitterscope_finding_open{job_name="a", cause="device", host="n1", UUID="GPU-a"}'
        values: 1x3 stale
      - series: 'jitterscope_finding_open{job_name="b", cause="thermal", host="n1", UUID="GPU-a"}'
        values: _x30 1x3 stale
      - series: 'jitterscope_finding_open{job_name="a", cause="device", host="n1", UUID="GPU-b"}'
        values: 1x3 stale
      - series: 'jitterscope_finding_open{job_name="b", cause="input", host="n1", UUID="GPU-b"}'
        values: 1x40
      - series: 'jitterscope_finding_open{job_name="c", kind="hang", cause="device", host="n1", UUID="GPU-b"}'
        values: 1x40
    alert_rule_test:
      - {eval_time: 29m, alertname: JitterscopeGpuSlowInSeveralJobs}
      - eval_time: 40m
        alertname: JitterscopeGpuSlowInSeveralJobs
        exp_alerts:
          - exp_labels: {host: n1, UUID: GPU-a, severity: warning}
            exp_annotations:
              summary: "Drain and test GPU-a on n1: it has slowed 2 jobs within a day."
              runbook_url: daemon/web/runbook.md#jitterscopegpuslowinseveraljobs

  - name: silence is one alert for a node
    interval: 1m
    input_series:
      - series: 'jitterscope_silent_sources{job_name="a", host="n1"}'
        values: 4x9
      - series: 'jitterscope_silent_sources{job_name="b", host="n1"}'
        values: 4x9
    alert_rule_test:
      - {eval_time: 1m, alertname: JitterscopeAgentSilent}
      - eval_time: 2m
        alertname: JitterscopeAgentSilent
        exp_alerts:
          - exp_labels: {host: n1, severity: warning}
            exp_annotations:
              summary: "Check the agent on n1, and the node itself: 8 of its job processes have stopped reporting, and are not being judged."
              runbook_url: daemon/web/runbook.md#jitterscopeagentsilent

  - name: an agent that is down, and an unrelated exporter that does not alert
    interval: 1m
    input_series:
      - series: 'up{job="agent", host="n1"}'
        values: 1 0x9
      - series: 'jitterscope_agent_build_info{job="agent", host="n1"}'
        values: 1 stale
      - series: 'up{job="other", host="n1"}'
        values: 0x9
      - series: 'jitterscope_agent_sending{job="agent", host="n2"}'
        values: 1 0x9
    alert_rule_test:
      - {eval_time: 5m, alertname: JitterscopeAgentDown}
      - eval_time: 6m
        alertname: JitterscopeAgentDown
        exp_alerts:
          - exp_labels: {job: agent, host: n1, severity: warning}
            exp_annotations:
              summary: "Restart the agent on n1: it does not answer, so no job there is watched."
              runbook_url: daemon/web/runbook.md#jitterscopeagentdown
      - {eval_time: 5m, alertname: JitterscopeAgentCannotSend}
      - eval_time: 6m
        alertname: JitterscopeAgentCannotSend
        exp_alerts:
          - exp_labels: {job: agent, host: n2, severity: warning}
            exp_annotations:
              summary: "Read the log of the agent on n2: it cannot deliver, and its rings are filling."
              runbook_url: daemon/web/runbook.md#jitterscopeagentcannotsend

  - name: a daemon that is not ready, and then gone
    interval: 1m
    input_series:
      - series: 'jitterscope_ready{pod="a"}'
        values: 1x2 0x6 stale
    alert_rule_test:
      - {eval_time: 7m, alertname: JitterscopeDown}
      - eval_time: 8m
        alertname: JitterscopeDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Check the jitterscope daemon, its /readyz and its disk: it is down or not ready, so slowdowns go unseen."
              runbook_url: daemon/web/runbook.md#jitterscopedown
      - eval_time: 20m
        alertname: JitterscopeDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Check the jitterscope daemon, its /readyz and its disk: it is down or not ready, so slowdowns go unseen."
              runbook_url: daemon/web/runbook.md#jitterscopedown

  - name: lag in Kafka
    interval: 1m
    input_series:
      - series: 'jitterscope_consumer_lag_records{topic="events", partition="0", pod="events"}'
        values: 10 3000x15
      - series: 'jitterscope_consumer_lag_records{topic="summaries", partition="0", pod="summaries"}'
        values: 10 3000x15
    alert_rule_test:
      - {eval_time: 10m, alertname: JitterscopeLagging}
      - eval_time: 11m
        alertname: JitterscopeLagging
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Give jitterscope more CPU, or in Kafka mode more workers: it is behind, so findings come late."
              runbook_url: daemon/web/runbook.md#jitterscopelagging

  - name: lag in the embedded daemon
    interval: 1m
    input_series:
      - series: 'jitterscope_writes_total{result="unavailable"}'
        values: 0+9x15
    alert_rule_test:
      - {eval_time: 10m, alertname: JitterscopeLagging}
      - eval_time: 12m
        alertname: JitterscopeLagging
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Give jitterscope more CPU, or in Kafka mode more workers: it is behind, so findings come late."
              runbook_url: daemon/web/runbook.md#jitterscopelagging
      - {eval_time: 12m, alertname: JitterscopeWritesRefused}

  - name: records that are lost alert, and those that came twice do not
    interval: 1m
    input_series:
      - series: 'jitterscope_skipped_total{reason="dropped"}'
        values: 0 0 7x30
      - series: 'jitterscope_skipped_total{reason="duplicate"}'
        values: 0+9x30
      - series: 'jitterscope_losses_total{reason="damaged_log"}'
        values: 0 0 1x30
      - series: 'jitterscope_dead_letters_total{reason="malformed", topic="events", partition="3", pod="a"}'
        values: 0 0 1x30
    alert_rule_test:
      - {eval_time: 1m, alertname: JitterscopeRecordsLost}
      - eval_time: 2m
        alertname: JitterscopeRecordsLost
        exp_alerts:
          - exp_labels: {reason: dropped, severity: warning}
            exp_annotations:
              summary: "jitterscope has lost records (dropped), so some work was not judged. JitterscopeCollectorDropping has the node and the remedy."
              runbook_url: daemon/web/runbook.md#jitterscoperecordslost
          - exp_labels: {reason: damaged_log, severity: warning}
            exp_annotations:
              summary: "jitterscope has lost records (damaged_log), so some work was not judged. Read the daemon's log."
              runbook_url: daemon/web/runbook.md#jitterscoperecordslost
      - {eval_time: 20m, alertname: JitterscopeRecordsLost}
      - eval_time: 2m
        alertname: JitterscopeDeadLetters
        exp_alerts:
          - exp_labels: {reason: malformed, severity: warning}
            exp_annotations:
              summary: "Read the workers' logs and the dead-letter topic: jitterscope could not use some messages (malformed)."
              runbook_url: daemon/web/runbook.md#jitterscopedeadletters

  - name: what a new pod finds before its first scrape alerts, and what it only inherits does not
    interval: 1m
    input_series:
      - series: 'jitterscope_losses_total{reason="expired", topic="events", partition="0", pod="a"}'
        values: 0x20 stale
      - series: 'jitterscope_losses_total{reason="expired", topic="events", partition="0", pod="b"}'
        values: _x120 400x40
      - series: 'jitterscope_skipped_total{reason="lost", topic="events", partition="0", pod="a"}'
        values: 3x20 stale
      - series: 'jitterscope_skipped_total{reason="lost", topic="events", partition="0", pod="b"}'
        values: _x120 90x40
      - series: 'jitterscope_skipped_total{reason="dropped", topic="events", partition="0", pod="a"}'
        values: 7x20 stale
      - series: 'jitterscope_skipped_total{reason="dropped", topic="events", partition="0", pod="b"}'
        values: _x120 7x40
      - series: 'jitterscope_dead_letters_total{reason="malformed", topic="events", partition="0", pod="a"}'
        values: 1x20 stale
      - series: 'jitterscope_dead_letters_total{reason="malformed", topic="events", partition="0", pod="b"}'
        values: _x120 2x40
    alert_rule_test:
      - {eval_time: 15m, alertname: JitterscopeRecordsLost}
      - eval_time: 121m
        alertname: JitterscopeRecordsLost
        exp_alerts:
          - exp_labels: {reason: expired, severity: warning}
            exp_annotations:
              summary: "jitterscope has lost records (expired), so some work was not judged. Add workers, or keep the topics for longer."
              runbook_url: daemon/web/runbook.md#jitterscoperecordslost
          - exp_labels: {reason: lost, severity: warning}
            exp_annotations:
              summary: "jitterscope has lost records (lost), so some work was not judged. Read the daemon's log."
              runbook_url: daemon/web/runbook.md#jitterscoperecordslost
      - eval_time: 121m
        alertname: JitterscopeDeadLetters
        exp_alerts:
          - exp_labels: {reason: malformed, severity: warning}
            exp_annotations:
              summary: "Read the workers' logs and the dead-letter topic: jitterscope could not use some messages (malformed)."
              runbook_url: daemon/web/runbook.md#jitterscopedeadletters
      - {eval_time: 140m, alertname: JitterscopeRecordsLost}
      - {eval_time: 140m, alertname: JitterscopeDeadLetters}

  - name: a wrong token alerts only if it lasts
    interval: 1m
    input_series:
      - series: 'jitterscope_writes_total{result="unauthorized"}'
        values: 0+5x15
      - series: 'jitterscope_writes_total{result="malformed"}'
        values: 0 1x15
    alert_rule_test:
      - eval_time: 12m
        alertname: JitterscopeWritesRefused
        exp_alerts:
          - exp_labels: {result: unauthorized, severity: warning}
            exp_annotations:
              summary: "jitterscope keeps refusing a sender (unauthorized). Check the agents' token and version, and the daemon's limits."
              runbook_url: daemon/web/runbook.md#jitterscopewritesrefused

  - name: each reason for dropping records has its own advice
    interval: 1m
    input_series:
      - series: 'jitterscope_agent_dropped_total{host="n1", pod="a", reason="ring_full"}'
        values: 0 0 7x30
      - series: 'jitterscope_agent_dropped_total{host="n1", pod="a", reason="in_cupti"}'
        values: 0 0 7x30
      - series: 'jitterscope_agent_dropped_total{host="n1", pod="a", reason="untimed"}'
        values: 0 0 7x30
      - series: 'jitterscope_agent_dropped_total{host="n1", pod="a", reason="ranges"}'
        values: 0 0 7x30
      - series: 'jitterscope_agent_dropped_total{host="n1", pod="a", reason="unreadable"}'
        values: 0 0 7x30
      - series: 'jitterscope_agent_dropped_total{host="n1", pod="a", reason="garbled"}'
        values: 0 0 7x30
      - series: 'jitterscope_agent_dropped_total{host="n2", reason="ring_full"}'
        values: 5x30
    alert_rule_test:
      - {eval_time: 1m, alertname: JitterscopeCollectorDropping}
      - eval_time: 2m
        alertname: JitterscopeCollectorDropping
        exp_alerts:
          - exp_labels: {host: n1, reason: ring_full, severity: warning}
            exp_annotations:
              summary: "Jobs on n1 have lost records (ring_full). Check that the agent can send and has CPU, or raise JITTERSCOPE_RING_MB in the job."
              runbook_url: daemon/web/runbook.md#jitterscopecollectordropping
          - exp_labels: {host: n1, reason: in_cupti, severity: warning}
            exp_annotations:
              summary: "Jobs on n1 have lost records (in_cupti). CUPTI had no room: give the job more CPU, or set JITTERSCOPE_WHOLE_GRAPHS=1 in it."
              runbook_url: daemon/web/runbook.md#jitterscopecollectordropping
          - exp_labels: {host: n1, reason: untimed, severity: warning}
            exp_annotations:
              summary: "Jobs on n1 have lost records (untimed). If no job has just ended with work running, check the GPU's free memory."
              runbook_url: daemon/web/runbook.md#jitterscopecollectordropping
          - exp_labels: {host: n1, reason: ranges, severity: warning}
            exp_annotations:
              summary: "Jobs on n1 have lost records (ranges). The job opens too many NVTX ranges: turn its annotations off."
              runbook_url: daemon/web/runbook.md#jitterscopecollectordropping
          - exp_labels: {host: n1, reason: unreadable, severity: warning}
            exp_annotations:
              summary: "Jobs on n1 have lost records (unreadable). CUPTI could not read its own buffers: report the job's CUDA version."
              runbook_url: daemon/web/runbook.md#jitterscopecollectordropping
          - exp_labels: {host: n1, reason: garbled, severity: warning}
            exp_annotations:
              summary: "Jobs on n1 have lost records (garbled). Find what else writes in the rings' folder."
              runbook_url: daemon/web/runbook.md#jitterscopecollectordropping
      - {eval_time: 20m, alertname: JitterscopeCollectorDropping}

  - name: a collector that stays stopped alerts, and a job's own profiler is only information
    interval: 1m
    input_series:
      - series: 'jitterscope_agent_stopped_rings{host="n1", pod="a", reason="other_profiler"}'
        values: 8x9 0x9
      - series: 'jitterscope_agent_stopped_rings{host="n1", pod="a", reason="no_cupti"}'
        values: 8x9 0x9
      - series: 'jitterscope_agent_stopped_rings{host="n1", pod="a", reason="refused"}'
        values: 8x9 0x9
      - series: 'jitterscope_agent_stopped_rings{host="n1", pod="a", reason="bad_times"}'
        values: 8x9 0x9
      - series: 'jitterscope_agent_stopped_rings{host="n2", reason="bad_times"}'
        values: 1x2 0x16
    alert_rule_test:
      - {eval_time: 4m, alertname: JitterscopeCollectorStopped}
      - eval_time: 5m
        alertname: JitterscopeCollectorStopped
        exp_alerts:
          - exp_labels: {host: n1, reason: other_profiler, severity: info}
            exp_annotations:
              summary: "8 job processes on n1 run untraced (other_profiler). They use a profiler of their own, and are not watched until they restart."
              runbook_url: daemon/web/runbook.md#jitterscopecollectorstopped
          - exp_labels: {host: n1, reason: no_cupti, severity: warning}
            exp_annotations:
              summary: "8 job processes on n1 run untraced (no_cupti). Install libcupti in the job's image, or set JITTERSCOPE_CUPTI."
              runbook_url: daemon/web/runbook.md#jitterscopecollectorstopped
          - exp_labels: {host: n1, reason: refused, severity: warning}
            exp_annotations:
              summary: "8 job processes on n1 run untraced (refused). Read the job's stderr, and check that its libcupti fits the driver."
              runbook_url: daemon/web/runbook.md#jitterscopecollectorstopped
          - exp_labels: {host: n1, reason: bad_times, severity: warning}
            exp_annotations:
              summary: "8 job processes on n1 run untraced (bad_times). CUPTI has failed: restart the job to watch it again, and report the job's stderr."
              runbook_url: daemon/web/runbook.md#jitterscopecollectorstopped
      - {eval_time: 15m, alertname: JitterscopeCollectorStopped}

  - name: records that stay late and steps that stay unjudged alert, and a few, or one burst, do not
    interval: 1m
    input_series:
      - series: 'jitterscope_job_skipped_total{job_name="late", reason="late", topic="events", partition="1"}'
        values: 0+500x25 12500x20
      - series: 'jitterscope_job_skipped_total{job_name="trickle", reason="late"}'
        values: 0+5x45
      - series: 'jitterscope_job_skipped_total{job_name="burst", reason="late"}'
        values: 0 9000x44
      - series: 'jitterscope_kernels_total{job_name="late", rank="0"}'
        values: 0+10000x45
      - series: 'jitterscope_kernels_total{job_name="trickle", rank="0"}'
        values: 0+10000x45
      - series: 'jitterscope_kernels_total{job_name="burst", rank="0"}'
        values: 0+10000x45
      - series: 'jitterscope_job_skipped_total{job_name="unjudged", reason="unjudged_steps"}'
        values: 0+30x25 750x20
      - series: 'jitterscope_job_skipped_total{job_name="stepless", reason="unjudged_steps"}'
        values: 0+1x25 25x20
      - series: 'jitterscope_job_skipped_total{job_name="trickle", reason="unjudged_steps"}'
        values: 0+1x45
      - series: 'jitterscope_job_skipped_total{job_name="trickle", reason="duplicate"}'
        values: 0+9000x45
      - series: 'jitterscope_step_seconds{job_name="unjudged", run="1"}'
        values: 1x45
      - series: 'jitterscope_step_seconds{job_name="trickle", run="1"}'
        values: 1x45
    alert_rule_test:
      - {eval_time: 14m, alertname: JitterscopeJobUnjudged}
      - eval_time: 20m
        alertname: JitterscopeJobUnjudged
        exp_alerts:
          - exp_labels: {job_name: late, reason: late, severity: warning}
            exp_annotations:
              summary: "A slowdown of late could go unseen. Its records keep coming late: check whether a clock on its nodes was set back."
              runbook_url: daemon/web/runbook.md#jitterscopejobunjudged
          - exp_labels: {job_name: unjudged, reason: unjudged_steps, severity: warning}
            exp_annotations:
              summary: "A slowdown of unjudged could go unseen. Its work keeps going unjudged: look for lost records, or a rank whose agent lags."
              runbook_url: daemon/web/runbook.md#jitterscopejobunjudged
          - exp_labels: {job_name: stepless, reason: unjudged_steps, severity: warning}
            exp_annotations:
              summary: "A slowdown of stepless could go unseen. Its work keeps going unjudged: look for lost records, or a rank whose agent lags."
              runbook_url: daemon/web/runbook.md#jitterscopejobunjudged
      - {eval_time: 40m, alertname: JitterscopeJobUnjudged}
