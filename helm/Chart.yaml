apiVersion: v2
name: jitterscope
description: Says which GPU job got slower, since when, where, by how much, and why
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"  # for the label batch.kubernetes.io/controller-uid, which names a run
keywords: [gpu, monitoring, prometheus, straggler]
