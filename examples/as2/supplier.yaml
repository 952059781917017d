bridge:
  as2: SUPPLIER
  keys:
    - {key: supplier.key, certificate: supplier.crt}
counterparts:
  acme:
    bridge:
      as2: {name: ACME, url: "$ACME"}
      certificates: [acme.crt]
    receive:
      3A19: {rules: [amounts]}
