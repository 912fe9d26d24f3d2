groups:
  - name: cbir-serve
    rules:
      - alert: CbirServerDown
        expr: up{job="cbir-serve"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "cbir serve at {{ $labels.instance }} does not answer."
      - alert: CbirNoQueryActor
        expr: cbir_actors{state="ready"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No query actor is ready. The server's log says why."
      - alert: CbirActorsRestarting
        expr: increase(cbir_actor_restarts_total[15m]) > 4
        labels: {severity: warning}
        annotations:
          summary: "Query actors keep dying or hanging. See whether memory runs out."
      - alert: CbirOverloaded
        expr: rate(cbir_errors_total{kind="OverloadedError"}[1m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests are refused because the queue is full. Add cores and actors."
      - alert: CbirSlowQueries
        expr: histogram_quantile(0.95, sum by (instance, le) (rate(cbir_query_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one query in twenty takes over a second."
      - alert: CbirWritesQueueing
        expr: min_over_time(cbir_writes_in_flight[5m]) > 32
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Writes keep waiting at {{ $labels.instance }}. See whether a job holds the catalog."
  - name: cbir-index
    rules:
      - alert: CbirCatalogDown
        expr: cbir_catalog_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the catalog."
      - alert: CbirCatalogSlow
        expr: cbir_catalog_seconds > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The catalog takes over a second to answer {{ $labels.instance }}."
      # An ingest publishes every 50,000 files, so its lag falls at times.
      - alert: CbirIndexLagging
        expr: min_over_time(cbir_index_lag[1h]) > 4096 and resets(cbir_index_lag[1h]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.index }} index has not caught up for an hour. Run cbir check."
      - alert: CbirFaults
        expr: increase(cbir_errors_total{kind=~"InternalError|StorageError|DamagedError|ClusterError"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} at {{ $labels.instance }}. Read its log, and run cbir check."
      - alert: CbirIngestStalled
        expr: cbir_images_in_flight > 0 and on (instance) sum by (instance) (rate(cbir_images_total[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An ingest has files in flight and finishes none. Check its source and Milvus."
      - alert: CbirIngestFailing
        expr: >
          sum by (instance) (rate(cbir_images_total{outcome="failed"}[10m]))
          / sum by (instance) (rate(cbir_images_total{outcome=~"added|updated|failed"}[10m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the files being indexed fail. cbir status lists them."
