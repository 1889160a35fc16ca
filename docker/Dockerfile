# muster as an entrypoint, for `muster serve` and --coordinator-image. Its context is the folder with the .deb:
#
#   tools/package && docker build -f docker/Dockerfile -t muster build/package
#
# BASE must be the release that the .deb was built on. On Debian 13, add --build-arg BASE=debian:13-slim.
ARG BASE=debian:12-slim
FROM ${BASE}
COPY muster_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/muster_*.deb \
    && rm -rf /tmp/muster_*.deb /var/lib/apt/lists/* /var/cache/apt/*
USER 65532:65532
ENTRYPOINT ["/usr/bin/muster"]
