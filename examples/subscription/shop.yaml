processes: [provision.yaml]
wfxml:
  type: subscription
  users: {portal: open sesame}
  observers: [$PORTAL/observer] # the example fills in the address
  actions:
    activate: {process: provision, success: active, failure: broken, creates: true}
    suspend: {success: suspended}
