# From the root of the checkout: docker build -f deploy/Dockerfile -t grounded-decision:0.2.0 .
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/grounded-decision \
    && /opt/grounded-decision/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim-bookworm
# tini is process 1: it passes signals on and reaps the children of a role that was killed.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data grounded-decision \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /opt/grounded-decision /opt/grounded-decision
ENV PATH=/opt/grounded-decision/bin:$PATH
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /data
EXPOSE 6066
ENTRYPOINT ["tini", "--", "grounded-decision"]
CMD ["--help"]
