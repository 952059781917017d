# Example rules for Prometheus, for a scrape job named synservice.
groups:
  - name: synservice
    rules:
      - alert: NoServiceIsWorking
        expr: max(synservice_leading) == 0 or absent(synservice_leading)
        for: 30s
        annotations: {description: "No replica of the service is the leader, so nothing is decided. Each node's /readyz gives the reason."}
      - alert: NodeIsDown
        expr: up{job="synservice"} == 0
        for: 2m
        annotations: {description: "Start the node. A cluster of three does not survive the loss of a second node."}
      - alert: NodeIsNotReady
        expr: synservice_ready == 0
        for: 2m
        annotations: {description: "The node's /readyz says why."}
      - alert: AReplicaIsBehind
        expr: synservice_replicas_behind > 0
        for: 5m
        annotations: {description: "The cluster may not survive the loss of another node. Restart no other until this one has caught up."}
      - alert: AStreamIsDamaged
        expr: synservice_damaged_streams > 0
        annotations: {description: "The node's log names the stream, the copy that was kept, and the way out."}
      - alert: OutcomesAreNotRead
        expr: synservice_lag_seconds > 10
        for: 1m
        annotations: {description: "Results are late, but outcomes still count. Look at the leader's log and load."}
      - alert: TheHubMakesNoProgress
        expr: synservice_stalled_seconds > 15
        annotations: {description: "Input waits, and nothing is committed. Look at the leader's log and at the disk."}
      - alert: APartyIsThrottled
        expr: rate(synservice_throttled_total[5m]) > 0
        for: 30m
        annotations: {description: "Subscribe to syn.refused.* to see which. Have it slow down, or raise its --max-rate."}
      - alert: AMailboxTakesNoResults
        expr: synservice_oldest_undelivered_seconds > 300
        annotations: {description: "The hub's log names the party whose mailbox is full. Raise that party's --max-bytes."}
      - alert: CommitsAreSlow
        expr: histogram_quantile(0.99, rate(synservice_commit_seconds_bucket[5m])) > 0.25
        for: 10m
        annotations: {description: "Look at the disk, and in a cluster at the network."}
      - alert: ManyTimeouts
        expr: max(rate(synservice_results_total{reason="timeout"}[30m])) > 0.1 * max(sum by (instance) (rate(synservice_results_total[30m])))
        for: 15m
        annotations: {description: "The console's failures show whose outcomes are missing."}
      - alert: OpenAgreementsPileUp
        expr: synservice_open_agreements > 2 * avg_over_time(synservice_open_agreements[7d]) + 1000
        for: 1h
        annotations: {description: "The console's open agreements show whose outcomes are missing."}
      - alert: DiskIsFillingUp
        expr: synservice_disk_free_bytes / synservice_disk_size_bytes < 0.1
        annotations: {description: "Add space, or set --retain."}
      - alert: AClockIsWrong
        expr: synservice_clock_ahead_seconds > 5
        annotations: {description: "Deadlines can expire early. Correct the clocks."}
      - alert: RestoredHubIsNotResumed
        expr: synservice_held == 1
        for: 4h
        annotations: {description: "Nothing expires until you run synservice resume."}
      - alert: AWebhookKeepsFailing
        expr: synservice_webhook_failing > 0
        for: 30m
        annotations: {description: "Run synservice webhook failed to see which webhook fails, and why."}
      - alert: AWebhookWasGivenUp
        expr: increase(synservice_webhook_given_up_total[1h]) > 0
        annotations: {description: "Fix the receiver, and run synservice webhook retry."}
