"""The parts of the check. A new one is a file here, with its workload, and a line in this list."""

from benchmarks.gpu_check.parts import (
    doctor,
    faults,
    histograms,
    jax_job,
    long_graphs,
    nccl_labels,
    overhead,
    profiler_counts,
    profiler_mid_job,
    stalls,
    tracing,
    visible_devices,
)

PARTS = (
    doctor.PART,
    *tracing.PARTS,
    stalls.PART,
    visible_devices.PART,
    profiler_counts.PART,
    profiler_mid_job.PART,
    nccl_labels.PART,
    jax_job.PART,
    histograms.PART,
    overhead.PART,
    *faults.PARTS,
    long_graphs.PART,  # last, as it can stop early and still report
)
