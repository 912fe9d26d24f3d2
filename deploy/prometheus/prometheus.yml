global:
  # An ingest exports its metrics only while it runs, and its last interval is never scraped.
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# The addresses are in targets/, so that a deployment replaces only those.
scrape_configs:
  - job_name: cbir-serve
    file_sd_configs:
      - files: [targets/serve.yml]
  - job_name: cbir-index
    file_sd_configs:
      - files: [targets/index.yml]
