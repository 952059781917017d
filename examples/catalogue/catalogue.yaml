# It names what is wanted, and nothing of how or where.
process: catalogue
incidents: true
input: [any]
tasks:
  totals: {pattern: total-invoices}
