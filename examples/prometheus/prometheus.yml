# Scrapes belay processes that were started with --metrics :7401. The rules rely on the job's name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: belay
    static_configs:
      # List every server, cell and router. Only the leader has the figures of the whole cluster.
      - targets: ["127.0.0.1:7401"]
