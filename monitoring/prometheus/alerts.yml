groups:
  - name: adbandit
    rules:
      # Every worker and server reports the same counts from Redis: take the max before any sum.
      - record: experiment:adbandit_impressions:sum
        expr: sum by (experiment) (max by (experiment, arm) (adbandit_arm_impressions))
      - record: experiment:adbandit_clicks:sum
        expr: sum by (experiment) (max by (experiment, arm) (adbandit_arm_clicks))
      - record: experiment_outcome:adbandit_uncounted:max
        expr: max by (experiment, outcome) (adbandit_uncounted_events)
      - record: experiment:adbandit_impressions:delta15m
        expr: delta(experiment:adbandit_impressions:sum[15m])
      - record: experiment:adbandit_clicks:delta15m
        expr: delta(experiment:adbandit_clicks:sum[15m])
      - record: experiment_outcome:adbandit_uncounted:delta15m
        expr: delta(experiment_outcome:adbandit_uncounted:max[15m])
      - record: experiment:adbandit_conflicting_clicks:max
        expr: max by (experiment) (adbandit_conflicting_clicks)
      - record: group:adbandit_consumer_lag:sum
        expr: sum(max by (topic, partition) (adbandit_consumer_lag))

      - alert: AdbanditWorkerStalled
        expr: time() - adbandit_last_commit_timestamp_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} has stopped committing.
          action: Read its log, which names what it waits for, then run `adbandit doctor`.

      - alert: AdbanditNoWorker
        expr: absent(adbandit_last_commit_timestamp_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so nothing is learned and no request on Kafka is answered.
          action: Read the last worker's exit message, then start `adbandit optimize`.

      - alert: AdbanditLagGrowing
        expr: group:adbandit_consumer_lag:sum > 1000 and deriv(group:adbandit_consumer_lag:sum[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events arrive faster than the workers read them.
          action: Start more workers, up to one for each partition; after that, add partitions.

      # Silence where the click rate so far promised ten clicks, or much traffic that never had a click or conversion.
      - alert: AdbanditClicksSilent
        expr: |
          experiment:adbandit_clicks:delta15m == 0 and (
            experiment:adbandit_impressions:delta15m
              * experiment:adbandit_clicks:sum / experiment:adbandit_impressions:sum > 10
            or (experiment:adbandit_impressions:delta15m > 0
              and experiment:adbandit_impressions:sum > 20000 and experiment:adbandit_clicks:sum == 0
              unless max by (experiment) (adbandit_arm_conversions) > 0)
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Experiment {{ $labels.experiment }} has impressions but no clicks.
          action: Check that clicks are sent, and that each carries the id of its impression.

      - alert: AdbanditRejectsRising
        expr: |
          experiment_outcome:adbandit_uncounted:delta15m{outcome="rejected"} > 10
          unless on (experiment) (
            experiment_outcome:adbandit_uncounted:delta15m{outcome="rejected"}
              < on (experiment) 0.01 * experiment:adbandit_impressions:delta15m
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Records are being rejected{{ with $labels.experiment }} for experiment {{ . }}{{ end }}.
          action: Read the reasons with `adbandit rejected`, fix the cause, and send the records again.

      - alert: AdbanditOrphansRising
        expr: |
          experiment_outcome:adbandit_uncounted:delta15m{outcome="orphan"} > 10
          and experiment_outcome:adbandit_uncounted:delta15m{outcome="orphan"}
            > on (experiment) group_left 0.05 * experiment:adbandit_clicks:delta15m
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Clicks in experiment {{ $labels.experiment }} find no impression.
          action: Check that every impression is sent with the id of its click, and that the window is long enough.

      - alert: AdbanditEventsTooOld
        expr: experiment_outcome:adbandit_uncounted:delta15m{outcome="too_old"} > 0
        labels: {severity: warning}
        annotations:
          summary: Events of experiment {{ $labels.experiment }} come too late to be told from copies, and do not count.
          action: If they are not copies, run `adbandit rejected --resend --too-old`, and raise `grace`.

      - alert: AdbanditClickValuesLost
        expr: delta(experiment:adbandit_conflicting_clicks:max[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Second clicks in experiment {{ $labels.experiment }} bring values that do not count.
          action: Send purchases as conversions. A view has only one click.

      - alert: AdbanditHoldoutLopsided
        expr: max by (experiment) (adbandit_holdout_lopsided) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The holdout of experiment {{ $labels.experiment }} is not the share that is set, so it gives no lift.
          action: Find the path that drops one group's events, or sends the wrong `group`.

      - alert: AdbanditExperimentUnsupported
        expr: adbandit_experiment_unsupported == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't serve experiment {{ $labels.experiment }}, which a newer release defined."
          action: Upgrade that process, or apply a definition that it understands.

      - alert: AdbanditServingStale
        expr: sum by (instance) (rate(adbandit_http_decisions_total{state="stale"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.instance }} decides from stale counts, so caps hold less and budgeted ads may stop.
          action: Run `adbandit doctor` there, to see whether Kafka or Redis is away.

      - alert: AdbanditLinkVisitsDropped
        expr: sum by (instance) (increase(adbandit_dropped_link_visits_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Server {{ $labels.instance }} could not write visits to tracking links to Kafka, so they are lost.
          action: Bring Kafka back within that server's reach.

      - alert: AdbanditRedisNearlyFull
        expr: max(adbandit_redis_fullest_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A Redis primary uses over 80% of its memory limit. Learning waits once it is full.
          action: Raise maxmemory. Never turn eviction on, which would corrupt the counts.

      - alert: AdbanditRedisUnreachable
        expr: adbandit_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't read Redis."
          action: Bring Redis back. Workers go on by themselves, from the last checkpoint if its data is gone.
