# Example alert rules for Prometheus, for a scrape job named ovnlb that covers one cloud.
groups:
  - name: ovnlb
    rules:
      - alert: OvnlbDown
        expr: up{job="ovnlb"} == 0
        for: 2m
        annotations:
          summary: The daemon on {{ $labels.instance }} does not answer
      - alert: OvnlbDatabaseLost
        expr: ovnlb_ovsdb_connected == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} cannot reach the {{ $labels.database }} database: run ovnlb doctor"
      - alert: OvnlbNobodyWatches
        expr: sum by (database) (ovnlb_ovsdb_lock_held) == 0
        for: 5m
        annotations:
          summary: No daemon holds the {{ $labels.database }} lock, unless ovn-octavia-provider does
      - alert: OvnlbRequestWaits
        expr: ovnlb_oldest_unfinished_request_seconds > 120
        annotations:
          summary: "A request on {{ $labels.instance }} is waiting out an outage: see ovnlb status"
      - alert: OvnlbRefusesRequests
        expr: increase(ovnlb_requests_refused_total[10m]) > 0
        annotations:
          summary: "{{ $labels.instance }} is overloaded, or cannot write its journal"
      - alert: OvnlbActorCrashed
        expr: increase(ovnlb_actor_restarts_total[1h]) > 0
        annotations:
          summary: A {{ $labels.kind }} crashed, which is a bug. The log has its stack
      - alert: OvnlbSweepsFail
        expr: increase(ovnlb_sweeps_total{result="failed"}[15m]) > 0
        for: 30m
        annotations:
          summary: "Drift and leaks are not being repaired: see ovnlb status sweeper"
