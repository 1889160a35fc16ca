# A GraphScope coordinator that launches through muster. BASE is the coordinator's own image, and USER that image's user:
#
#   tools/package && docker build -f docker/graphscope.Dockerfile --build-arg BASE=… -t coordinator build/package
ARG BASE
FROM ${BASE}
ARG USER=graphscope
USER root
COPY muster-*.whl /tmp/
RUN python3 -m pip install --no-cache-dir --no-index --no-deps /tmp/muster-*.whl && rm /tmp/muster-*.whl
USER ${USER}
ENTRYPOINT ["muster", "graphscope"]
