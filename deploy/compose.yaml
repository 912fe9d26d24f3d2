# PostgreSQL, Milvus, a Ray cluster, two servers and monitoring, on one machine. See docs/deploy.md.
name: cbir

x-cbir: &cbir
  image: cbir-dist:0.2.0
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  shm_size: 2gb  # Ray's object store

# An empty value passes the variable on if it is set.
x-s3: &s3
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in deploy/.env}

x-stores: &stores
  CBIR_CATALOG_URI: postgresql://cbir:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/cbir
  CBIR_MILVUS_URI: http://milvus:19530
  CBIR_MILVUS_TOKEN: root:${MILVUS_PASSWORD:?set it in deploy/.env}

x-photos: &photos
  type: bind
  source: ${PHOTOS:?set it in deploy/.env to the folder of your photos}
  target: /photos
  read_only: true

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: cbir
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cbir]
      interval: 10s
      start_period: 1m

  # Milvus 3 does not run as root, who owns a new volume and one that Milvus 2 has written.
  milvus-volume:
    image: &milvus-image milvusdb/milvus:v3.0.6
    user: root
    network_mode: none
    entrypoint: [chown, --recursive, "milvus:", /var/lib/milvus]
    volumes: ["milvus:/var/lib/milvus"]

  milvus:
    image: *milvus-image
    command: [milvus, run, standalone]
    restart: unless-stopped
    environment:
      DEPLOY_MODE: STANDALONE
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      ETCD_CONFIG_PATH: /milvus/configs/etcd.yaml
      COMMON_STORAGETYPE: local
      COMMON_SECURITY_AUTHORIZATIONENABLED: "true"
      COMMON_SECURITY_DEFAULTROOTPASSWORD: ${MILVUS_PASSWORD:?set it in deploy/.env}
    volumes: ["milvus:/var/lib/milvus", "./etcd.yaml:/milvus/configs/etcd.yaml:ro"]
    depends_on:
      milvus-volume: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9091/healthz"]
      interval: 10s
      start_period: 2m

  # The writer runs here: docker compose exec ray-head cbir index /photos
  ray-head:
    <<: *cbir
    build: {context: .., dockerfile: deploy/Dockerfile}
    command:
      - ray
      - start
      - --head
      - --block
      - --port=6379
      - --num-cpus=0
      - --object-store-memory=1073741824
      - --include-dashboard=false
      - --disable-usage-stats
    environment:
      <<: [*ray, *stores, *s3]
      CBIR_RAY_ADDRESS: ray-head:6379
      CBIR_HOST: 0.0.0.0
      CBIR_METRICS_PORT: "9464"
    volumes: ["index:/data", *photos]
    healthcheck:
      test: [CMD, ray, health-check, "--address=ray-head:6379"]
      interval: 15s
      start_period: 1m
    depends_on:
      postgres: {condition: service_healthy}

  ray-worker:
    <<: *cbir
    command:
      - ray
      - start
      - --address=ray-head:6379
      - --block
      - --num-cpus=${WORKER_CPUS:-2}
      - --object-store-memory=1073741824
    environment:
      <<: [*ray, *s3]
    volumes: [*photos]
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      ray-head: {condition: service_healthy}

  # Its query actors run on a Ray of its own, so it answers while the cluster restarts.
  serve: &serve
    <<: *cbir
    command: [cbir, serve, --host, 0.0.0.0]
    environment:
      <<: [*stores, *s3]
      CBIR_TOKEN: ${CBIR_TOKEN:?set it in deploy/.env}
      CBIR_WRITE_TOKEN:
    ports: ["${PUBLISH_ON:-127.0.0.1}:8000:8000"]
    volumes: [*photos]
    stop_grace_period: 70s  # it finishes the requests in flight
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:8000/readyz"]
      interval: 10s
      start_period: 2m
    depends_on:
      milvus: {condition: service_healthy}
      postgres: {condition: service_healthy}

  serve-2:
    <<: *serve
    ports: ["${PUBLISH_ON:-127.0.0.1}:8001:8000"]

  # It has no login, so only Grafana reaches it.
  prometheus:
    image: prom/prometheus:v3.16.0
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - ./compose-targets:/etc/prometheus/targets:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:13.3.2
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["${PUBLISH_ON:-127.0.0.1}:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro

volumes:
  index:
  milvus:
  postgres:
  prometheus:
  grafana:
