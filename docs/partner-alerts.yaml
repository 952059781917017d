# Example rules for Prometheus, for a job named partner that scrapes "partner serve --http".
groups:
  - name: partner
    rules:
      - alert: APartnerIsDown
        expr: up{job="partner"} == 0 or synservice_partner_ready == 0
        for: 5m
        annotations: {description: "Deadlines run while it is away. Its /readyz gives the reason."}
      - alert: AConflictNeedsSettling
        expr: synservice_partner_attention{cause="conflict"} > 0
        annotations: {description: "A result differs from what {{ $labels.party }} booked before a restore. See failed/."}
      - alert: AnAnswerIsNearlyDue
        expr: synservice_partner_answers_nearly_due > 0
        for: 1m
        annotations: {description: "A document fails unless {{ $labels.party }} answers soon. See partner attention."}
      - alert: AConversationIsNearlyDue
        expr: synservice_partner_attention{cause="nearly-due"} > 0
        for: 10m
        annotations: {description: "It waits for the other party or for a handler, and little time is left."}
      - alert: AHandlerKeepsFaulting
        expr: synservice_partner_attention{cause="fault"} > 0
        for: 5m
        annotations: {description: "partner attention has its last error."}
      - alert: SomethingAwaitsAClerk
        expr: synservice_partner_attention{cause=~"key-changed|failed|unanswered|answered-late|bridge|duplicate|not-taken|incident|stuck"} > 0
        for: 1h
        annotations: {description: "{{ $value }} entries of {{ $labels.party }} are {{ $labels.cause }}. Mend or dismiss them."}
