processes: [provision.yaml]
wfxml:
  type: subscription
  users:
    portal: $2a$10$zBHqBeH9KDFAjGG09DNxxe3DJ7oSXXnECZeOClXP9gR2obL5.7ZJq # from "partner hash-password", for "open sesame"
  observers: [$PORTAL/observer] # the example fills in the address
  actions:
    activate: {process: provision, success: active, failure: broken, creates: true}
    suspend: {success: suspended}
