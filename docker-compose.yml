# Runs a cluster of three nodes and three parties, with credentials and TLS, and a firm that is reached over AS2.
# See docs/operating.md.

x-add: &add
  image: ${SYN_IMAGE:-synservice}

x-health: &health
  interval: 2s
  timeout: 3s
  retries: 60

x-node: &node
  <<: *add
  restart: unless-stopped
  healthcheck:
    <<: *health
    test: [CMD, synservice, health]
  depends_on:
    add-buyer: {condition: service_completed_successfully}
    add-seller: {condition: service_completed_successfully}
    add-shipper: {condition: service_completed_successfully}
    add-acme: {condition: service_completed_successfully}

x-firm: &firm
  <<: *add
  restart: unless-stopped
  init: true # which reaps the children of a cancelled command handler
  command: partner serve --dir . --http 127.0.0.1:8080
  environment: {NATS_CREDS: party.creds}
  healthcheck:
    <<: *health
    test: [CMD, partner, health, --http, "127.0.0.1:8080"]
  depends_on:
    node1: {condition: service_healthy}
    node2: {condition: service_healthy}
    node3: {condition: service_healthy}

services:
  # The add-* services run once, and write each party's credentials file and AS2 key.
  add-buyer:
    <<: *add
    build:
      context: .
      args: [BUILDER, RUNTIME]
    command: synservice party add buyer --if-missing --data ../trust --out party.creds --url node1:4222,node2:4222,node3:4222
    volumes: ["buyer:/var/lib/synservice/data", "trust:/var/lib/synservice/trust"]
  add-seller:
    <<: *add
    command:
      - sh
      - -ec
      - |
        synservice party add seller --if-missing --data ../trust --out party.creds --url node1:4222,node2:4222,node3:4222
        synservice party add acme --if-missing --data ../trust --stand-in-for seller
        [ -e as2.key ] || partner bridge key SELLER --out as2
        cp as2.crt ../certificates/seller.crt
    volumes:
      - seller:/var/lib/synservice/data
      - trust:/var/lib/synservice/trust
      - certificates:/var/lib/synservice/certificates
  add-shipper:
    <<: *add
    command: synservice party add shipper --if-missing --data ../trust --out party.creds --url node1:4222,node2:4222,node3:4222
    volumes: ["shipper:/var/lib/synservice/data", "trust:/var/lib/synservice/trust"]
  add-acme:
    <<: *add
    command: [sh, -ec, "[ -e as2.key ] || partner bridge key ACME --out as2; cp as2.crt ../certificates/acme.crt"]
    volumes: ["acme:/var/lib/synservice/data", "certificates:/var/lib/synservice/certificates"]

  node1:
    <<: *node
    command: synservice serve --node node1 --data . --trust-from ../trust --listen :4222 --cluster :6222 --peers node1:6222,node2:6222,node3:6222
    volumes: ["node1:/var/lib/synservice/data", "trust:/var/lib/synservice/trust:ro"]
  node2:
    <<: *node
    command: synservice serve --node node2 --data . --trust-from ../trust --listen :4222 --cluster :6222 --peers node1:6222,node2:6222,node3:6222
    volumes: ["node2:/var/lib/synservice/data", "trust:/var/lib/synservice/trust:ro"]
  node3:
    <<: *node
    command: synservice serve --node node3 --data . --trust-from ../trust --listen :4222 --cluster :6222 --peers node1:6222,node2:6222,node3:6222
    volumes: ["node3:/var/lib/synservice/data", "trust:/var/lib/synservice/trust:ro"]

  buyer:
    <<: *firm
    volumes: ["buyer:/var/lib/synservice/data"]
  # The seller confirms every order with a command, and has a bridge to acme.
  seller:
    <<: *firm
    command: >-
      partner serve --dir . --http 127.0.0.1:8080 --config ../seller.yaml --bridge :4080
      --exec 'echo "{\"confirmed\": true}"'
    volumes:
      - seller:/var/lib/synservice/data
      - certificates:/var/lib/synservice/certificates:ro
      - ./deploy/compose/seller.yaml:/var/lib/synservice/seller.yaml:ro
  shipper:
    <<: *firm
    volumes: ["shipper:/var/lib/synservice/data"]

  # This plays a customer's AS2 gateway. It knows nothing of the cluster, and has a small hub of its own.
  acme:
    <<: *firm
    command:
      - sh
      - -ec
      - |
        synservice serve --data hub --http 127.0.0.1:8081 &
        until synservice health --http 127.0.0.1:8081 2>/dev/null; do sleep 1; done
        exec partner serve --dir . --http 127.0.0.1:8080 --config ../acme.yaml --bridge :4080
    environment: {SYN_PARTY: acme}
    depends_on:
      add-seller: {condition: service_completed_successfully}
      add-acme: {condition: service_completed_successfully}
    volumes:
      - acme:/var/lib/synservice/data
      - certificates:/var/lib/synservice/certificates:ro
      - ./deploy/compose/acme.yaml:/var/lib/synservice/acme.yaml:ro

volumes:
  trust:
  certificates:
  acme:
  node1:
  node2:
  node3:
  buyer:
  seller:
  shipper:
