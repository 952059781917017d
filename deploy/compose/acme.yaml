# The AS2 customer of docker-compose.yml. Paths are relative to /var/lib/synservice, where this file is mounted.
bridge:
  as2: ACME
  keys:
    - {key: data/as2.key, certificate: data/as2.crt}
counterparts:
  seller:
    bridge:
      as2: {name: SELLER, url: "http://seller:4080/as2"}
      certificates: [certificates/seller.crt]
    receive:
      3C3: {}
