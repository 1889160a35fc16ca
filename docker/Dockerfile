# muster as an entrypoint, for detached coordinators and for `muster serve`. Its context is the folder with the .deb:
#
#   tools/package && docker build -f docker/Dockerfile -t muster build/package
ARG BASE=debian:12-slim
FROM ${BASE}
COPY muster_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/muster_*.deb \
    && rm -rf /tmp/muster_*.deb /var/lib/apt/lists/* /var/cache/apt/*
USER 65532:65532
ENTRYPOINT ["/usr/bin/muster"]
