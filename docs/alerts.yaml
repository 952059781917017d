# Example rules for Prometheus. operating.md says what to do about each.
groups:
  - name: synservice
    rules:
      - alert: NoServiceIsWorking
        expr: max(synservice_leading) == 0 or absent(synservice_leading)
        for: 30s
      - alert: NodeIsNotReady
        expr: synservice_ready == 0
        for: 2m
      - alert: OutcomesAreNotRead
        expr: synservice_lag_seconds > 10
        for: 1m
      - alert: AMailboxTakesNoResults
        expr: synservice_oldest_undelivered_seconds > 300
      - alert: CommitsAreSlow
        expr: histogram_quantile(0.99, rate(synservice_commit_seconds_bucket[5m])) > 0.25
        for: 10m
      - alert: ManyTimeouts
        expr: max(rate(synservice_results_total{reason="timeout"}[30m])) > 0.1 * max(sum by (instance) (rate(synservice_results_total[30m])))
        for: 15m
      - alert: OpenAgreementsPileUp
        expr: synservice_open_agreements > 2 * avg_over_time(synservice_open_agreements[7d]) + 1000
        for: 1h
      - alert: DiskIsFillingUp
        expr: synservice_disk_free_bytes / synservice_disk_size_bytes < 0.1
      - alert: AClockIsWrong
        expr: synservice_clock_ahead_seconds > 5
      - alert: RestoredHubIsNotResumed
        expr: synservice_held == 1
        for: 4h
      - alert: AWebhookWasGivenUp
        expr: increase(synservice_webhook_given_up_total[1h]) > 0
