# For `promtool test rules`. In each test the instance "bad" must fire, and the others must not.
# The samples are a minute apart: "0x9 1x9" is ten minutes at 0, and then ten at 1.
rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: the meter loses an event
    interval: 1m
    input_series:
      - {series: 'tollgate_meter_lost_events_total{instance="bad"}', values: 0x29 1x30}
      - {series: 'tollgate_meter_lost_events_total{instance="healthy"}', values: 0x60}
      - {series: 'tollgate_meter_lost_events_total{instance="long ago"}', values: 0 3x60}
      - {series: 'tollgate_meter_lost_events_total{instance="restarted"}', values: 3x28 0x30}
      - {series: 'tollgate_meter_lost_events_total{instance="not scraped for a while"}', values: 3x4 _x24 3x30}
    promql_expr_test:
      - &firing
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples: [{labels: '{alertname="TollgateMeterLosingEvents", instance="bad"}', value: 1}]
      - &quiet
        expr: ALERTS
        eval_time: 50m
        exp_samples: []
    alert_rule_test:
      - alertname: TollgateMeterLosingEvents
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: The usage store of bad has not taken events, so requests went unbilled.
              description: The proxy's log has each one whole, under "usage event lost". Mend the store, and store them again.

  - name: losses before the first scrape
    interval: 1m
    input_series:
      - {series: 'tollgate_meter_lost_events_total{instance="bad"}', values: _x30 2x30}
      - {series: 'tollgate_usage_store_lost_events_total{instance="bad"}', values: _x30 2x30}
      - {series: 'tollgate_usage_store_spool_unreadable_lines_total{instance="bad"}', values: _x30 2x30}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="TollgateMeterLosingEvents", instance="bad"}', value: 1}
          - {labels: '{alertname="TollgateUsageStoreLosingEvents", instance="bad"}', value: 1}
          - {labels: '{alertname="TollgateSpoolUnreadable", instance="bad"}', value: 1}
      - *quiet

  - name: the usage store loses an event, and cannot read a line
    interval: 1m
    input_series:
      - {series: 'tollgate_usage_store_lost_events_total{instance="bad"}', values: 0x29 1x30}
      - {series: 'tollgate_usage_store_lost_events_total{instance="long ago"}', values: 0 3x60}
      - {series: 'tollgate_usage_store_spool_unreadable_lines_total{instance="bad"}', values: 0x29 1x30}
      - {series: 'tollgate_usage_store_spool_unreadable_lines_total{instance="long ago"}', values: 0 3x60}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="TollgateUsageStoreLosingEvents", instance="bad"}', value: 1}
          - {labels: '{alertname="TollgateSpoolUnreadable", instance="bad"}', value: 1}
      - *quiet

  - name: the spool grows, and is replayed
    interval: 1m
    input_series:
      - {series: 'tollgate_usage_store_spool_size_bytes{instance="bad"}', values: 0+4000000x35 0x24}
      - {series: 'tollgate_usage_store_spool_size_bytes{instance="small"}', values: 1000+1000x60}
      - {series: 'tollgate_usage_store_spool_size_bytes{instance="draining"}', values: 900000000-4000000x60}
      - {series: 'tollgate_usage_store_spool_size_bytes{instance="short outage"}', values: 0x22 0+9000000x8 0x28}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TollgateSpoolGrowing", instance="bad"}', value: 1}]
      - *quiet

  - name: states that last
    interval: 1m
    input_series:
      - {series: 'tollgate_usage_store_failing{instance="bad"}', values: 0x9 1x25 0x24}
      - {series: 'tollgate_usage_store_failing{instance="brief"}', values: 0x26 1x5 0x27}
      - {series: 'tollgate_usage_store_stale{instance="bad"}', values: 0x9 1x25 0x24}
      - {series: 'tollgate_usage_store_stale{instance="brief"}', values: 0x29 1x1 0x28}
      - {series: 'tollgate_limiter_ledger_failing{instance="bad"}', values: 0x29 1x5 0x24}
      - {series: 'tollgate_limiter_ledger_failing{instance="brief"}', values: 0x30 1 0x28}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="TollgateUsageStoreFailing", instance="bad"}', value: 1}
          - {labels: '{alertname="TollgateSpoolUnresponsive", instance="bad"}', value: 1}
          - {labels: '{alertname="TollgateLedgerUnreachable", instance="bad"}', value: 1}
      - *quiet

  - name: a model has no price
    interval: 1m
    input_series:
      - {series: 'tollgate_meter_unpriced_events_total{instance="bad"}', values: 0x29 1x90}
      - {series: 'tollgate_meter_unpriced_events_total{instance="bad from the start"}', values: _x30 5x90}
      - {series: 'tollgate_meter_unpriced_events_total{instance="healthy"}', values: 0x120}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="TollgateUnpricedModel", instance="bad"}', value: 1}
          - {labels: '{alertname="TollgateUnpricedModel", instance="bad from the start"}', value: 1}
      - <<: *quiet
        eval_time: 100m

  - name: the token store is down
    interval: 1m
    input_series:
      - {series: 'tollgate_token_store_up{instance="bad"}', values: 1x29 0x5 1x24}
      - {series: 'tollgate_token_store_connects_total{instance="bad"}', values: 1x35 2x24}
      - {series: 'tollgate_token_store_failed_connects_total{instance="bad"}', values: 0x60}
      - {series: 'tollgate_token_store_up{instance="bad from the start"}', values: 0x35 1x24}
      - {series: 'tollgate_token_store_connects_total{instance="bad from the start"}', values: 0x35 1x24}
      - {series: 'tollgate_token_store_failed_connects_total{instance="bad from the start"}', values: 1+9x35 316x24}
      - {series: 'tollgate_token_store_up{instance="idle"}', values: 0x60}
      - {series: 'tollgate_token_store_connects_total{instance="idle"}', values: 0x60}
      - {series: 'tollgate_token_store_failed_connects_total{instance="idle"}', values: 0x60}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="TollgateTokenStoreUnavailable", instance="bad"}', value: 1}
          - {labels: '{alertname="TollgateTokenStoreUnavailable", instance="bad from the start"}', value: 1}
      - *quiet

  - name: lookups fail
    interval: 1m
    input_series:
      - {series: 'tollgate_authorizer_refusals_total{instance="bad", reason="store_unavailable"}', values: 0x19 0+10x15 150x24}
      - {series: 'tollgate_authorizer_refusals_total{instance="brief", reason="store_unavailable"}', values: 0x29 50x30}
      - {series: 'tollgate_authorizer_refusals_total{instance="guessed at", reason="unknown_token"}', values: 0+10x60}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TollgateTokenLookupsFailing", instance="bad"}', value: 1}]
      - *quiet
