# promtool test rules alerts_test.yml
# Most cases list every alert that fires, so a false alarm fails them too.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: A healthy system, with a trickle of rejects and orphans, raises nothing
    interval: 1m
    input_series:
      - &worker {series: 'adbandit_last_commit_timestamp_seconds{instance="a"}', values: 0+60x40}
      - {series: 'adbandit_arm_impressions{experiment="e",arm="x",instance="a"}', values: 0+10000x40}
      - {series: 'adbandit_arm_clicks{experiment="e",arm="x",instance="a"}', values: 0+200x40}
      - {series: 'adbandit_uncounted_events{experiment="e",outcome="rejected",instance="a"}', values: 0+5x40}
      - {series: 'adbandit_uncounted_events{experiment="e",outcome="orphan",instance="a"}', values: 0+2x40}
      - {series: 'adbandit_uncounted_events{outcome="rejected",instance="a"}', values: 500x40}
      - {series: 'adbandit_consumer_lag{topic="t",partition="0",instance="a"}', values: 0+10x40}
      - {series: 'adbandit_redis_up{instance="a"}', values: 1x40}
      - {series: 'adbandit_redis_fullest_ratio{instance="a"}', values: 0.79x40}
      - {series: 'adbandit_uncounted_events{experiment="e",outcome="too_old",instance="a"}', values: 9x40}
      - {series: 'adbandit_conflicting_clicks{experiment="e",instance="a"}', values: 9x40}
      - {series: 'adbandit_holdout_lopsided{experiment="e",instance="a"}', values: 0x40}
      - {series: 'adbandit_experiment_unsupported{experiment="e",instance="a"}', values: 0x40}
      - {series: 'adbandit_http_decisions_total{state="fresh",instance="a"}', values: 0+900x40}
      - {series: 'adbandit_http_decisions_total{state="stale",instance="a"}', values: 0x22 5x17}
      - {series: 'adbandit_dropped_link_visits_total{instance="a"}', values: 0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: One of two workers stops committing
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_last_commit_timestamp_seconds{instance="b"}', values: 0+60x10 600x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 11m, exp_samples: []}
      - expr: &firing count by (alertname, experiment, instance) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: [{labels: '{alertname="AdbanditWorkerStalled",instance="b"}', value: 1}]

  - name: The last worker exits
    interval: 1m
    input_series:
      - {series: 'adbandit_last_commit_timestamp_seconds{instance="a"}', values: 0+60x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - expr: *firing
        eval_time: 13m
        exp_samples: [{labels: '{alertname="AdbanditNoWorker"}', value: 1}]

  - name: Lag grows, then drains while still large
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_consumer_lag{topic="t",partition="0",instance="a"}', values: 0+5000x15 75000-1000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="AdbanditLagGrowing"}', value: 1}]
      - {expr: ALERTS, eval_time: 25m, exp_samples: []}

  - name: Clicks stop, or never start; a small, a rarely clicked, an ended and a converting experiment stay quiet
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_arm_impressions{experiment="stopped",arm="x"}', values: 0+1000x40}
      - {series: 'adbandit_arm_clicks{experiment="stopped",arm="x"}', values: 0+20x10 200x30}
      - {series: 'adbandit_arm_impressions{experiment="never",arm="x"}', values: 0+1000x40}
      - {series: 'adbandit_arm_clicks{experiment="never",arm="x"}', values: 0x40}
      - {series: 'adbandit_arm_impressions{experiment="converting",arm="x"}', values: 0+1000x40}
      - {series: 'adbandit_arm_clicks{experiment="converting",arm="x"}', values: 0x40}
      - {series: 'adbandit_arm_conversions{experiment="converting",arm="x"}', values: 0+1x40}
      - {series: 'adbandit_arm_impressions{experiment="small",arm="x"}', values: 0+10x40}
      - {series: 'adbandit_arm_clicks{experiment="small",arm="x"}', values: 0x40}
      - {series: 'adbandit_arm_impressions{experiment="rare",arm="x"}', values: 1000000+1000x40}
      - {series: 'adbandit_arm_clicks{experiment="rare",arm="x"}', values: 100x40}
      - {series: 'adbandit_arm_impressions{experiment="ended",arm="x"}', values: 50000x40}
      - {series: 'adbandit_arm_clicks{experiment="ended",arm="x"}', values: 0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="AdbanditClicksSilent",experiment="stopped"}', value: 1}
          - {labels: '{alertname="AdbanditClicksSilent",experiment="never"}', value: 1}

  - name: Rejects rise in an experiment, and among records that name none
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_arm_impressions{experiment="e",arm="x"}', values: 0+1000x40}
      - {series: 'adbandit_uncounted_events{experiment="e",outcome="rejected"}', values: 0+100x40}
      - {series: 'adbandit_uncounted_events{outcome="rejected"}', values: 0+5x40}
    alert_rule_test:
      - alertname: AdbanditRejectsRising
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: rejected, experiment: e}
            exp_annotations:
              summary: Records are being rejected for experiment e.
              action: &action Read the reasons with `adbandit rejected`, fix the cause, and send the records again.
          - exp_labels: {severity: warning, outcome: rejected}
            exp_annotations: {summary: Records are being rejected., action: *action}

  - name: Orphans rise
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_arm_clicks{experiment="e",arm="x"}', values: 0+100x40}
      - {series: 'adbandit_uncounted_events{experiment="e",outcome="orphan"}', values: 0+20x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="AdbanditOrphansRising",experiment="e"}', value: 1}]

  - name: A few events are too old, and second clicks bring values; both alerts end by themselves
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_uncounted_events{experiment="e",outcome="too_old"}', values: 0x5 3x35}
      - {series: 'adbandit_conflicting_clicks{experiment="f"}', values: 0x5 1x35}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="AdbanditEventsTooOld",experiment="e"}', value: 1}
          - {labels: '{alertname="AdbanditClickValuesLost",experiment="f"}', value: 1}
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: A holdout is lopsided, and one of two processes is too old for an experiment
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_holdout_lopsided{experiment="e",instance="a"}', values: 1x10}
      - {series: 'adbandit_holdout_lopsided{experiment="e",instance="b"}', values: 1x10}
      - {series: 'adbandit_experiment_unsupported{experiment="f",instance="a"}', values: 0x10}
      - {series: 'adbandit_experiment_unsupported{experiment="f",instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="AdbanditHoldoutLopsided",experiment="e"}', value: 1}
          - {labels: '{alertname="AdbanditExperimentUnsupported",experiment="f",instance="b"}', value: 1}

  - name: A server loses Kafka
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_http_decisions_total{state="stale",instance="s"}', values: 0+900x20}
      - {series: 'adbandit_dropped_link_visits_total{instance="s"}', values: 0x5 0+50x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="AdbanditServingStale",instance="s"}', value: 1}
          - {labels: '{alertname="AdbanditLinkVisitsDropped",instance="s"}', value: 1}

  - name: Counts that two workers report are not doubled
    interval: 1m
    input_series:
      - {series: 'adbandit_arm_impressions{experiment="e",arm="x",instance="a"}', values: 70x5}
      - {series: 'adbandit_arm_impressions{experiment="e",arm="x",instance="b"}', values: 70x5}
      - {series: 'adbandit_arm_impressions{experiment="e",arm="y",instance="a"}', values: 30x5}
      - {series: 'adbandit_arm_impressions{experiment="e",arm="y",instance="b"}', values: 30x5}
    promql_expr_test:
      - expr: experiment:adbandit_impressions:sum
        eval_time: 5m
        exp_samples: [{labels: 'experiment:adbandit_impressions:sum{experiment="e"}', value: 100}]

  - name: Redis fills up, then has its limit lifted
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_redis_fullest_ratio{instance="a"}', values: 0.9x10 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="AdbanditRedisNearlyFull"}', value: 1}]
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: Redis goes away
    interval: 1m
    input_series:
      - *worker
      - {series: 'adbandit_redis_up{instance="a"}', values: 1x5 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="AdbanditRedisUnreachable",instance="a"}', value: 1}]
