process: ship
incidents: true
start: {answer: request}
tasks:
  request:
    answer:
      pip: 3B12
      from: seller
      tasks:
        plan: {call: plan-tour}
      response: =plan.output
output: shipped
