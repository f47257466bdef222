# Prometheus rules for ebb, scraped as the job "ebb". A healthy drain trips none,
# nor does stopping the node afterwards. See docs/monitoring.md.
groups:
  - name: ebb
    rules:
      - alert: EbbNoController
        expr: absent(ebb_controller{job="ebb"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node that can be scraped is the controller. Start the voters that are down.
      - alert: EbbPartitionsOffline
        expr: min by (job) (ebb_partitions_offline) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader. `ebb status` names the nodes to start."
      - alert: EbbWritesBlocked
        expr: min by (job) (ebb_partitions_under_min_isr) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have too few current copies to take a write."
      - alert: EbbWritesWaiting
        expr: max by (job, code) (ebb_problem{code=~"writes_blocked|handover_stalled|unreachable"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster has a problem of the kind {{ $labels.code }}; `ebb status` has its cause and remedy."
      - alert: EbbDiskFull
        expr: ebb_storage_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes for want of space."
      - alert: EbbDataDamaged
        expr: max by (job) (ebb_problem{code="data_lost"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A copy is damaged or lost, and has not been rebuilt. See `ebb status`.
      - alert: EbbNodeDown
        expr: max by (job, node_id) (ebb_node_up{state!~"drained|maintenance"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node_id }} is down. Start it; drain it only if it will not return.
      - alert: EbbUnderReplicated
        expr: min by (job) (ebb_partitions_under_replicated) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions are short of a current copy."
      # A drain fills no receiver beyond 85%.
      - alert: EbbDiskFilling
        expr: ebb_storage_free_bytes / ebb_storage_capacity_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk left."
      - alert: EbbSharedStoreFailing
        expr: ebb_shared_store_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the shared store, so its disk is filling."
      - alert: EbbJobBlocked
        expr: max by (job, kind, node_id) (ebb_job_state{state="blocked"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} cannot go on. `ebb status` gives the cause and the remedy.
      # No transaction's timeout is above 15 minutes.
      - alert: EbbTransactionOverdue
        expr: max by (job) (ebb_oldest_transaction_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A transaction has been open for {{ $value | humanizeDuration }}, and readers wait for it. See `ebb txn list`."
      - alert: EbbCertificateExpiring
        expr: max by (job) (ebb_problem{code="certificate_expiring"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A certificate or an authority expires soon, or has expired. `ebb status` says which, and when.
      - alert: EbbFileRefused
        expr: max by (job) (ebb_problem{code="file_refused"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node has refused a new certificate, authority or secret. Mend the file before its next start; `ebb status` says why.
      - alert: EbbTransitional
        expr: max by (job) (ebb_problem{code="transitional"}) == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: A node still has --transitional. `ebb security check` shows whether the cluster can be closed.
      # The codes that send a client to a new leader are part of every handover, and are left out.
      - alert: EbbRequestsFailing
        expr: sum by (job, api, code) (rate(ebb_request_errors_total{code=~"KAFKA_STORAGE_ERROR|NOT_ENOUGH_REPLICAS|REQUEST_TIMED_OUT|CORRUPT_MESSAGE"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.api }} requests keep failing with {{ $labels.code }}."
