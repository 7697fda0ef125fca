#!/bin/sh
# For /etc/enroot/hooks.d: puts the collector into Pyxis and enroot containers. It runs on the host, with the job's
# variables. It exits 0 whatever happens, and its mounts may fail, as either would otherwise stop the container.

# The image brings a tool of its own.
! grep -qs '^CUDA_INJECTION64_PATH=.' "$ENROOT_ENVIRON" || exit 0
# A batch script may have set these to the collector's path on the host, which the container cannot see.
case ${CUDA_INJECTION64_PATH:-} in *libjitterscope*) unset CUDA_INJECTION64_PATH ;; esac
case ${NVTX_INJECTION64_PATH:-} in *libjitterscope*) unset NVTX_INJECTION64_PATH ;; esac

exports=$("${JITTERSCOPE_PROLOG:-/etc/jitterscope/task-prolog}" 2>/dev/null)
library=$(echo "$exports" | sed -n 's/^export CUDA_INJECTION64_PATH=//p')
[ -n "$library" ] || exit 0

rings=${JITTERSCOPE_RING_DIR:-/dev/shm/jitterscope}
{
    echo "$library /jitterscope/libjitterscope.so none x-create=file,bind,ro,nosuid,nodev,private,nofail"
    echo "$rings /jitterscope/rings none x-create=dir,bind,rw,nosuid,nodev,noexec,private,nofail"
} >>"$ENROOT_MOUNTS" || exit 0
{
    echo "$exports" | sed 's|^export \([A-Z0-9_]*\)=.*|\1=/jitterscope/libjitterscope.so|'
    echo JITTERSCOPE_RING_DIR=/jitterscope/rings
} >>"$ENROOT_ENVIRON"
exit 0
