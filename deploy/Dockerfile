# One image for Ray nodes and the query service. From the top of the checkout:
#   docker build -f deploy/Dockerfile -t cbir-dist:0.2.0 .
FROM python:3.14-slim-trixie

# Compose's health check of `cbir serve` calls wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home cbir \
    && install --directory --owner cbir --group cbir /data

COPY pyproject.toml README.md LICENSE deploy/warm.py /src/
COPY cbir_dist /src/cbir_dist
# A RayJob is submitted through Ray's dashboard, which comes with ray[default].
RUN pip install --no-cache-dir "/src[pdf,postgres,raw,s3,text,video]" "ray[default]"

ENV CBIR_INDEX=/data/index \
    NUMBA_CACHE_DIR=/home/cbir/.cache/numba \
    RAY_USAGE_STATS_ENABLED=0
USER 10001:10001
WORKDIR /home/cbir
RUN python /src/warm.py

EXPOSE 8000
CMD ["cbir", "serve", "--host", "0.0.0.0"]
