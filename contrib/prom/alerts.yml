# Alerting rules for what loses money in a proxy built on tollgate. Add this file to rule_files.
# They read the metrics that Metrics.Watch exports, and are quiet about a part that is not watched.
#
# Where one loss matters, a rule has a second half for a counter that is above zero when it is
# first scraped, which increase() does not see. It looks back an hour, so that a gap in the scrapes
# does not bring an old loss back.
groups:
  - name: tollgate
    rules:
      - alert: TollgateMeterLosingEvents
        expr: >
          increase(tollgate_meter_lost_events_total[15m]) > 0
          or (tollgate_meter_lost_events_total > 0 unless last_over_time(tollgate_meter_lost_events_total[1h] offset 15m))
        labels: {severity: critical}
        annotations:
          summary: The usage store of {{ $labels.instance }} has not taken events, so requests went unbilled.
          description: The proxy's log has each one whole, under "usage event lost". Mend the store, and store them again.

      - alert: TollgateUsageStoreLosingEvents
        expr: >
          increase(tollgate_usage_store_lost_events_total[15m]) > 0
          or (tollgate_usage_store_lost_events_total > 0 unless last_over_time(tollgate_usage_store_lost_events_total[1h] offset 15m))
        labels: {severity: critical}
        annotations:
          summary: Events of {{ $labels.instance }} have reached neither the database nor the spool.
          description: The proxy's log has the cause. Give the store a SpoolDir, or make room on its disk.

      - alert: TollgateSpoolUnreadable
        expr: >
          increase(tollgate_usage_store_spool_unreadable_lines_total[15m]) > 0
          or (tollgate_usage_store_spool_unreadable_lines_total > 0 unless last_over_time(tollgate_usage_store_spool_unreadable_lines_total[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: The spool of {{ $labels.instance }} has lines that are not events.
          description: They are kept under rejected/ in the spool directory.

      # A healthy spool has small files for the requests under way, so its size alone says little.
      - alert: TollgateSpoolGrowing
        expr: >
          deriv(tollgate_usage_store_spool_size_bytes[10m]) > 0
          and min_over_time(tollgate_usage_store_spool_size_bytes[10m]) > 10e6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The spool of {{ $labels.instance }} keeps growing.
          description: Its events are not in the database yet, and are lost with its disk. Check the usage database.

      - alert: TollgateUsageStoreFailing
        expr: tollgate_usage_store_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The usage database takes no events from {{ $labels.instance }}, or not all.
          description: They wait in the spool. Without one they wait in memory, and a restart loses them.

      - alert: TollgateSpoolUnresponsive
        expr: tollgate_usage_store_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The spool directory of {{ $labels.instance }} takes over a second to list.
          description: The usage store's metrics are old, so its other alerts may not fire. Check the disk.

      - alert: TollgateUnpricedModel
        expr: >
          increase(tollgate_meter_unpriced_events_total[1h]) > 0
          or (tollgate_meter_unpriced_events_total > 0 unless last_over_time(tollgate_meter_unpriced_events_total[1h] offset 1h))
        labels: {severity: warning}
        annotations:
          summary: A model without a price is being used through {{ $labels.instance }}.
          description: Its work is not billed. tollgate_unpriced_requests_total and the proxy's log name it.

      # A store that has had no lookup yet has not tried to connect, which is no outage.
      - alert: TollgateTokenStoreUnavailable
        expr: >
          tollgate_token_store_up == 0
          and tollgate_token_store_connects_total + tollgate_token_store_failed_connects_total > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The token store of {{ $labels.instance }} is unavailable.
          description: Every request that needs a token gets 503. The proxy's log has the cause.

      # This covers a store of your own too, and one that is connected but whose queries fail.
      - alert: TollgateTokenLookupsFailing
        expr: rate(tollgate_authorizer_refusals_total{reason="store_unavailable"}[3m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tokens cannot be looked up on {{ $labels.instance }}.
          description: Requests have been getting 503 for minutes. The proxy's log has the cause.

      - alert: TollgateLedgerUnreachable
        expr: tollgate_limiter_ledger_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The limiter of {{ $labels.instance }} cannot reach its ledger.
          description: Keys under a limit get 503, or with FailOpen spend unchecked. Check the usage database.
