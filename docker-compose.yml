# Runs a cluster of three nodes and three parties, with credentials and TLS. See docs/operating.md.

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

x-firm: &firm
  <<: *add
  restart: unless-stopped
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
  # The add-* services run once, and write each party's credentials file.
  add-buyer:
    <<: *add
    build:
      context: .
      args: [BUILDER]
    command: synservice party add buyer --if-missing --data ../trust --out party.creds --url node1:4222,node2:4222,node3:4222
    volumes: ["buyer:/var/lib/synservice/data", "trust:/var/lib/synservice/trust"]
  add-seller:
    <<: *add
    command: synservice party add seller --if-missing --data ../trust --out party.creds --url node1:4222,node2:4222,node3:4222
    volumes: ["seller:/var/lib/synservice/data", "trust:/var/lib/synservice/trust"]
  add-shipper:
    <<: *add
    command: synservice party add shipper --if-missing --data ../trust --out party.creds --url node1:4222,node2:4222,node3:4222
    volumes: ["shipper:/var/lib/synservice/data", "trust:/var/lib/synservice/trust"]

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
  seller:
    <<: *firm
    volumes: ["seller:/var/lib/synservice/data"]
  shipper:
    <<: *firm
    volumes: ["shipper:/var/lib/synservice/data"]

volumes:
  trust:
  node1:
  node2:
  node3:
  buyer:
  seller:
  shipper:
