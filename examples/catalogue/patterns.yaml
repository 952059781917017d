- pattern: total-invoices
  about: The exact total of those invoices that are valid
  input: [any]
  returns: {valid: int, invalid: int, total: decimal}
  implementations:
    - name: in-one-go
      if: size < 20000
      pattern: audit
    - name: in-parts
      pattern: map-reduce
      with: {items: =input, map: audit, reduce: add-totals}

# This one only says what is wanted. A pattern that is a kind of it says how.
- pattern: audit
  about: Check some invoices, and total the valid ones
  input: [any]
  returns: {valid: int, invalid: int, total: decimal}

- pattern: streamed-audit
  is: [audit]
  input: [any]
  returns: {valid: int, invalid: int, total: decimal}
  implementations:
    - name: on-workers
      if: workers > 0
      tasks:
        checked:
          pattern: pipeline
          with: {items: =input, stages: [price, check]}
        added:
          when: checked.done
          call: add-totals
