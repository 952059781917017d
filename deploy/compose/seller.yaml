# The seller of docker-compose.yml. Paths are relative to /var/lib/synservice, where this file is mounted.
bridge:
  as2: SELLER
  keys:
    - {key: data/as2.key, certificate: data/as2.crt}
counterparts:
  acme:
    bridge:
      as2: {name: ACME, url: "http://acme:4080/as2"}
      certificates: [certificates/acme.crt]
    receive:
      3A19: {}
  "*":
    receive:
      "*": {}
