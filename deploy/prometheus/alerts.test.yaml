# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'plimsoll_tasks_running{instance="stuck"}', values: '0+0x10'}
      - {series: 'plimsoll_waiting{instance="stuck", reason="memory"}', values: '1+0x10'}
      - {series: 'plimsoll_tasks_running{instance="idle"}', values: '0+0x10'}
      - {series: 'plimsoll_waiting{instance="idle", reason="memory"}', values: '0+0x10'}
      - {series: 'plimsoll_tasks_failed_total{instance="broken"}', values: '0+3x10'}
      - {series: 'plimsoll_tasks_completed_total{instance="broken"}', values: '0+1x10'}
      - {series: 'plimsoll_tasks_failed_total{instance="busy"}', values: '0+3x10'}
      - {series: 'plimsoll_tasks_completed_total{instance="busy"}', values: '0+900x10'}
    alert_rule_test:
      - eval_time: 10m
        alertname: PlimsollWorkWaitsOnIdleServer
        exp_alerts:
          - exp_labels: {instance: stuck, severity: critical}
            exp_annotations: {summary: stuck refuses work although it runs none}
      - eval_time: 10m
        alertname: PlimsollTasksFail
        exp_alerts:
          - exp_labels: {instance: broken, severity: warning}
            exp_annotations: {summary: "Many tasks fail on broken; their jobs' messages say why"}
