# For `promtool test rules`: a healthy server and ingest raise nothing, and a sick pair raises every alert.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cbir-serve"}', values: 1x30}
      - {series: 'up{job="cbir-index"}', values: 0x30}
      - {series: 'cbir_actors{state="ready"}', values: 2x30}
      - {series: cbir_actor_restarts_total, values: 0x20 1x10}
      - {series: 'cbir_errors_total{kind="ImageError"}', values: 0+9x30}
      - {series: 'cbir_query_seconds_bucket{le="0.1"}', values: 0+99x30}
      - {series: 'cbir_query_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: cbir_images_in_flight, values: 64x30}
      - {series: 'cbir_images_total{outcome="added"}', values: 0+500x30}
      - {series: 'cbir_images_total{outcome="failed"}', values: 0+5x30}
      - {series: cbir_writes_in_flight, values: 3x10 90x3 3x20}
      - {series: cbir_catalog_up, values: 1x30}
      - {series: cbir_catalog_seconds, values: 0.002x30}
      - {series: 'cbir_index_lag{index="vectors"}', values: 5000+5000x9 5000+5000x9 5000+5000x9}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  - interval: 1m
    input_series:
      - {series: 'up{job="cbir-serve"}', values: 0x30}
      - {series: 'cbir_actors{state="ready"}', values: 0x30}
      - {series: cbir_actor_restarts_total, values: 0+1x30}
      - {series: 'cbir_errors_total{kind="OverloadedError"}', values: 0+9x30}
      - {series: 'cbir_errors_total{kind="StorageError"}', values: 0+1x30}
      - {series: 'cbir_query_seconds_bucket{le="5"}', values: 0+99x30}
      - {series: 'cbir_query_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: 'cbir_images_in_flight{instance="stalled"}', values: 64x30}
      - {series: 'cbir_images_total{instance="stalled", outcome="added"}', values: 500x30}
      - {series: 'cbir_images_total{instance="failing", outcome="failed"}', values: 0+50x30}
      - {series: cbir_writes_in_flight, values: 90x30}
      - {series: cbir_catalog_up, values: 0x30}
      - {series: cbir_catalog_seconds, values: 3x30}
      - {series: 'cbir_index_lag{index="vectors"}', values: 5000+10x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 12}]
