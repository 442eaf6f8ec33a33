global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: optimizer
    # The name has an address for each replica, so --scale needs no change here.
    dns_sd_configs:
      - {names: [optimizer], type: A, port: 9464, refresh_interval: 5s}
  - job_name: serve
    static_configs:
      - targets: ["serve:8000"]
