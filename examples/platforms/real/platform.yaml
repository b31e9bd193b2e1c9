name: real
version: 1.0.0
description: A pod network and a web server that really run, for "slipway sandbox up --real"
kubernetes: ">= 1.30"

values:
  greeting: Hello from Slipway

schema:
  type: object
  additionalProperties: false
  properties:
    greeting:
      type: string
      description: What the storefront says to visitors
