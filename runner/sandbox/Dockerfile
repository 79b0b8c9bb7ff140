# The Docker sandbox. Shiftwork builds it on first use, and again when this file or the launcher
# changes. BASE can be any Debian or Ubuntu image with Python 3.10 or newer in its packages.
ARG BASE=debian:stable-slim
FROM ${BASE}
# pip.conf lets `pip install` fall back to the model's home, which Debian otherwise forbids.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates curl gh git jq make nodejs npm procps ripgrep \
      python-is-python3 python3-pip python3-venv \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && printf '[global]\nbreak-system-packages = true\n' >/etc/pip.conf \
 && useradd --uid 60577 --home-dir /sandbox/home agent \
 && install -d -o agent -g agent /job /sandbox/home /sandbox/own
COPY runner /opt/shiftwork/runner
