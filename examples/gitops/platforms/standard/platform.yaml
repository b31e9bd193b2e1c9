name: standard
version: 1.0.0
description: A network, default limits and a web server
kubernetes: ">= 1.30"
upgradeFrom: ">= 1.0"

values:
  replicas: 1

schema:
  type: object
  additionalProperties: false
  properties:
    replicas: {type: integer, minimum: 1}
