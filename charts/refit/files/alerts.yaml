groups:
  - name: refit
    rules:
      - alert: RefitManagersDown
        expr: absent(up{job="refit-manager"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Refit manager answers, so its workloads cannot change and covered pods are not admitted.
      - alert: RefitHasNoLeader
        expr: max(kruise_manager_is_leader{job="refit-manager"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Refit manager holds the Lease, so lost pods are not replaced.
      - alert: RefitWebhooksAreUnreachable
        expr: max(refit_webhook_reachable{job="refit-manager"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server does not reach Refit's webhooks; a firewall or network policy may block their port.
      - alert: RefitDaemonDown
        expr: up{job="refit-daemon"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The node daemon at {{ $labels.instance }} does not answer.
      - alert: RefitWritesFail
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="refit-manager"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Writes of {{ $labels.controller }} keep failing; see the events of its objects.
      - alert: RefitPanics
        expr: >-
          sum(increase(controller_runtime_reconcile_panics_total{job="refit-manager"}[15m])) > 0
          or sum(increase(controller_runtime_webhook_panics_total{job="refit-manager"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Refit has hit a bug; the manager's log names the object.
      - alert: RefitAdmissionIsSlow
        expr: >-
          histogram_quantile(0.99, sum by (le, webhook)
          (rate(controller_runtime_webhook_latency_seconds_bucket{job="refit-manager"}[5m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One request in a hundred to {{ $labels.webhook }} takes over two seconds.
      - alert: RefitCannotLoadCertificate
        expr: rate(certwatcher_read_certificate_errors_total{job="refit-manager"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The manager at {{ $labels.instance }} cannot load its certificate.
      - alert: RefitPolicyIsNotInForce
        expr: max by (kind, namespace, name, reason) (refit_policy_not_in_force)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            The pods of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} do not go through Refit's
            webhooks, so it has no effect on them: {{ $labels.reason }}.
      - alert: RefitRolloutIsStuck
        expr: >-
          max by (kind, namespace, name, reason)
          (refit_workload_waiting{reason!~"Paused|OnDelete|JobPaused|PodActive|Parallelism|EarlierRun|Baking|Approval|RolledBack|Halted"})
          unless on (kind, namespace, name) changes(refit_workload_pods{state=~"updated|current"}[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} makes no progress: {{ $labels.reason }}."
      - alert: RefitRolloutHasFailed
        expr: max by (kind, namespace, name, phase) (refit_rollout_stage{phase=~"RolledBack|Halted"})
        labels: {severity: warning}
        annotations:
          summary: >-
            The new revision of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has failed, and is
            {{ $labels.phase }}; kubectl refit why gives the cause.
      - alert: RefitRolloutAwaitsApproval
        expr: max by (kind, namespace, name) (refit_workload_waiting{reason="Approval"})
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} waits for kubectl refit promote."
      - alert: RefitChecksGetNoAnswer
        expr: sum(rate(refit_check_queries_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus refuses or does not answer the queries of some checks, so their rollouts are held.
