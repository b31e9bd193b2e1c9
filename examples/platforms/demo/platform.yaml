name: demo
version: 1.0.0
description: A network and a small shop, for trying Slipway on the sandbox
kubernetes: ">= 1.30"
allowOverrides: true

values:
  greeting: Hello from Slipway

schema:
  type: object
  additionalProperties: false
  properties:
    greeting:
      type: string
      description: What the storefront says to visitors
