# For a scrape job named plimsoll, on each server's status port.
groups:
  - name: plimsoll
    rules:
      - alert: PlimsollServerDown
        expr: up{job="plimsoll"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: PlimsollWorkWaitsOnIdleServer
        expr: plimsoll_tasks_running == 0 and on (instance) plimsoll_waiting{reason!="draining"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses work although it runs none"

      - alert: PlimsollTasksFail
        expr: >
          increase(plimsoll_tasks_failed_total[15m]) > 5
          and increase(plimsoll_tasks_failed_total[15m]) > increase(plimsoll_tasks_completed_total[15m]) / 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Many tasks fail on {{ $labels.instance }}; their jobs' messages say why"

      - alert: PlimsollMemoryLeavesCoresIdle
        expr: avg_over_time(plimsoll_waiting{reason="memory"}[15m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tasks on {{ $labels.instance }} wait for memory; add RAM or raise mr_buf_max"

      - alert: PlimsollNeighboursTakeMemory
        expr: avg_over_time(plimsoll_waiting{reason="neighbours"}[15m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Other processes on {{ $labels.instance }} have taken the RAM"
