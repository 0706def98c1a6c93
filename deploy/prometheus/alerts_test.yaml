# promtool test rules deploy/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="graphlathe", instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="graphlathe", instance="b"}', values: 1x6 0x6}
      - {series: 'graphlathe_http_responses_total{status="507", instance="a"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: GraphlatheDown, eval_time: 6m}
      - alertname: GraphlatheDown
        eval_time: 11m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: {summary: No replica answers.}}
      - {alertname: GraphlatheDiskFull, eval_time: 4m}
      - alertname: GraphlatheDiskFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, status: "507", instance: a}
            exp_annotations: {summary: "Uploads or results find no room. Add space, or set --retention."}
