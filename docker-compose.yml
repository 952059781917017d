# A cluster of three nodes, and three firms. See docs/operating.md.

x-common: &common
  image: ${SYN_IMAGE:-synservice}
  restart: unless-stopped

x-health: &health
  interval: 2s
  timeout: 3s
  retries: 60

x-node: &node
  <<: *common
  healthcheck:
    <<: *health
    test: [CMD, synservice, health]

x-firm: &firm
  <<: *common
  command: partner serve --dir . --http 127.0.0.1:8080
  healthcheck:
    <<: *health
    test: [CMD, partner, health]
  depends_on:
    node1: {condition: service_healthy}
    node2: {condition: service_healthy}
    node3: {condition: service_healthy}

x-servers: &servers
  NATS_URL: nats://node1:4222,nats://node2:4222,nats://node3:4222

services:
  node1:
    <<: *node
    build:
      context: .
      args: [BUILDER]
    command: synservice serve --node node1 --data . --listen :4222 --cluster :6222 --peers node1:6222,node2:6222,node3:6222 --allow-anyone-on-the-network
    volumes: ["node1:/var/lib/synservice/data"]
  node2:
    <<: *node
    command: synservice serve --node node2 --data . --listen :4222 --cluster :6222 --peers node1:6222,node2:6222,node3:6222 --allow-anyone-on-the-network
    volumes: ["node2:/var/lib/synservice/data"]
  node3:
    <<: *node
    command: synservice serve --node node3 --data . --listen :4222 --cluster :6222 --peers node1:6222,node2:6222,node3:6222 --allow-anyone-on-the-network
    volumes: ["node3:/var/lib/synservice/data"]

  buyer:
    <<: *firm
    environment: {<<: *servers, SYN_PARTY: buyer}
    volumes: ["buyer:/var/lib/synservice/data"]
  seller:
    <<: *firm
    environment: {<<: *servers, SYN_PARTY: seller}
    volumes: ["seller:/var/lib/synservice/data"]
  shipper:
    <<: *firm
    environment: {<<: *servers, SYN_PARTY: shipper}
    volumes: ["shipper:/var/lib/synservice/data"]

volumes:
  node1:
  node2:
  node3:
  buyer:
  seller:
  shipper:
