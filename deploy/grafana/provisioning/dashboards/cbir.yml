apiVersion: 1
providers:
  - name: cbir
    type: file
    options:
      path: /var/lib/grafana/dashboards
