# Alert rules for Prometheus. They expect a scrape job named ovnlb that covers the daemons of one cloud.
groups:
  - name: ovnlb
    rules:
      - alert: OvnlbDown
        expr: up{job="ovnlb"} == 0 or absent(up{job="ovnlb"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon on {{ $labels.instance }} does not answer, or none is scraped. Run ovnlb doctor there"
      - alert: OvnlbDatabaseLost
        expr: ovnlb_ovsdb_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach OVN's {{ $labels.database }} database. Run ovnlb doctor there"
      - alert: OvnlbServiceUnusable
        expr: ovnlb_service_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot use {{ $labels.service }}, which is down or refuses its password or rights.
            Run ovnlb doctor there
      - alert: OvnlbProviderNotEnabled
        expr: ovnlb_provider_enabled == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Octavia's API offers neither the provider ovn nor ovnlb. Add one to [api_settings] enabled_provider_drivers
      - alert: OvnlbCallsFail
        expr: increase(ovnlb_driver_calls_total{result="failed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Tenants' requests on {{ $labels.instance }} fail with an error. octavia-api's log has the cause"
      - alert: OvnlbNobodyWatches
        expr: sum by (database) (ovnlb_ovsdb_lock_held) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            No daemon holds the {{ $labels.database }} lock, so changes in OVN go unnoticed.
            During a migration, ovn-octavia-provider may hold it
      - alert: OvnlbUnfitForLock
        expr: ovnlb_lock_unfit == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot do the job of the {{ $labels.database }} lock's holder, and leaves it to any
            other daemon. See ovnlb status lock-keeper there
      - alert: OvnlbRemovalsHeld
        expr: max(ovnlb_removals_held) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            OVN serves something that Octavia does not know, and goes on until a sync. Check whether
            Octavia's database was restored, and read ovnlb sync --dry-run
      - alert: OvnlbDaemonsDisagree
        expr: increase(ovnlb_writes_withheld_total[1h]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Another daemon undoes the writes of {{ $labels.instance }}. Give all the same version"
      - alert: OvnlbRequestWaits
        expr: ovnlb_oldest_unfinished_request_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: "A request on {{ $labels.instance }} is waiting for a service that is down. See ovnlb status"
      - alert: OvnlbRefusesRequests
        expr: increase(ovnlb_requests_refused_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is overloaded, or cannot write its journal"
      - alert: OvnlbConfigurationOutdated
        expr: ovnlb_configuration_current == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not run with what its configuration files say. Run ovnlb doctor there"
      - alert: OvnlbDeadHostsUnnoticed
        expr: ovnlb_hosts_muted == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Members on a dead host would stay ONLINE. Remove enable_chassis_nb_cfg_update=false from NB_Global
      - alert: OvnlbMembersUnprobed
        expr: ovnlb_host_agent_unprobed_members > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No host agent reports to {{ $labels.instance }} on some members, so they keep their last status"
      - alert: OvnlbHostAgentSilent
        expr: ovnlb_host_agents{presence!="live"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not hear a host agent that has work. Run ovnlb agents there"
      - alert: OvnlbListenersUnserved
        expr: ovnlb_proxied_load_balancers{serving="none"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Some load balancers need proxies, and have none that serves. Run ovnlb agents
      - alert: OvnlbProxyMissing
        expr: ovnlb_proxied_load_balancers{serving="one"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some load balancers have only one proxy that serves. Run ovnlb agents
      - alert: OvnlbCertificateExpires
        expr: max by (state) (ovnlb_certificates{state=~"expiring|expired"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some of the tenants' certificates are {{ $labels.state }}. ovnlb expiring lists them, with their projects"
      - alert: OvnlbRequestLogsLost
        expr: max(increase(ovnlb_request_log_lines_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Lines of the request logs have reached no collector. ovnlb agents names the hosts
      - alert: OvnlbActorCrashed
        expr: increase(ovnlb_actor_restarts_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} on {{ $labels.instance }} crashed, which is a bug. The log has its stack trace"
      - alert: OvnlbSweepsFail
        expr: increase(ovnlb_sweeps_total{result="failed"}[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Stuck operations and leftover ports are not being repaired. See ovnlb status sweeper
