# Any Debian with Python 3.11 or later will do as the base.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev \
    && if [ "$(command -v python3)" = /usr/bin/python3 ]; then apt-get install -y --no-install-recommends python3-dev; fi \
    && rm -rf /var/lib/apt/lists/*
# For --stats cupy, build with EXTRAS=nvml,cupy (CUDA 13) or nvml,cupy12. Both bring the CUDA headers.
ARG EXTRAS=nvml
WORKDIR /source
COPY . .
# pip goes on without the C parts if they do not compile, and the next two commands then fail.
RUN python3 -m venv /opt/jitterscope \
    && /opt/jitterscope/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]" \
    && /opt/jitterscope/bin/python -P -c "import jitterscope.compiled._loops" \
    && cp /opt/jitterscope/lib/python3*/site-packages/jitterscope/collectors/cupti/native/libjitterscope*.so \
        /opt/jitterscope/libjitterscope.so
# CuPy compiles with the headers at run time, so without them the image would fail only on a GPU.
RUN case "${EXTRAS}" in *cupy*) ls /opt/jitterscope/lib/python3*/site-packages/nvidia/*/include/cuda_fp16.h ;; esac

FROM ${BASE}
LABEL org.opencontainers.image.title=jitterscope org.opencontainers.image.licenses=Apache-2.0
RUN groupadd --gid 10001 jitterscope \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /tmp --no-create-home jitterscope \
    && install -d -o 10001 -g 10001 /data
COPY --from=build /opt/jitterscope /opt/jitterscope
ENV PATH=/opt/jitterscope/bin:/usr/local/bin:/usr/bin:/bin JITTERSCOPE_DATA_DIR=/data/state
USER 10001:10001
WORKDIR /data
EXPOSE 9470 9471
ENTRYPOINT ["jitterscope"]
CMD ["--help"]
