# For the Compose stack, whose story takes minutes. In production, scrape every 15 to 60 s.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: grounded-decision
    static_configs:
      - targets: ["worker:6066"]
