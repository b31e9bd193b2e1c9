name: zitadel
version: 1.0.0
description: ZITADEL on a PostgreSQL database that runs elsewhere

values:
  image: ghcr.io/zitadel/zitadel:v2.71.0
  replicas: 2
  database: {port: 5432, name: zitadel, sslMode: require}

schema:
  type: object
  additionalProperties: false
  required: [domain]
  properties:
    domain: {type: string, description: The name that users reach ZITADEL under}
    image: {type: string}
    replicas: {type: integer, minimum: 1}
    database:
      type: object
      additionalProperties: false
      required: [host, username, password]
      properties:
        host: {type: string}
        port: {type: integer}
        name: {type: string}
        sslMode: {enum: [disable, require, verify-ca, verify-full]}
        username: {type: string, description: A role that may create the database}
        password: {type: string, description: Give it through valuesFrom}

samples:
  - values:
      domain: login.example.com
      database: {host: db.example.com, username: zitadel, password: sample}
