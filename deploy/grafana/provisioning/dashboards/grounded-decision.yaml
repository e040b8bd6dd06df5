apiVersion: 1
providers:
  - name: grounded-decision
    folder: grounded-decision
    type: file
    options:
      path: /etc/grafana/dashboards
