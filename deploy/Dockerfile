# The monitor. This image is unbuilt, and so untested. From the repository's root:
#   docker build -f deploy/Dockerfile -t amiss .
#   docker run -v "$PWD/watch.toml:/etc/amiss/watch.toml:ro" -v amiss:/var/lib/amiss amiss
# To reach the exporter from outside, set exporter.host = "0.0.0.0" in the file, and publish its port.
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /tmp/amiss/
COPY src /tmp/amiss/src
RUN pip install --no-cache-dir "/tmp/amiss[sql]" \
    && rm -r /tmp/amiss \
    && useradd --system amiss \
    && install -d -o amiss -m 700 /var/lib/amiss

# The state, and the kernels that the first start compiles, outlast the container.
ENV XDG_STATE_HOME=/var/lib/amiss NUMBA_CACHE_DIR=/var/lib/amiss/kernels
USER amiss
VOLUME /var/lib/amiss
ENTRYPOINT ["amiss"]
CMD ["watch", "/etc/amiss/watch.toml"]
