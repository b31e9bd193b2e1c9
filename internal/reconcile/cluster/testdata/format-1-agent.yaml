# The state of a record whose agent is being removed. Never edit this file to make a test pass.
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster.shop.eu, namespace: slipway-system}
data:
  format: "1"
  needsSlipway: v0.1.0
  state.json: |
    {"id": "a", "record": "shop/eu", "visited": true, "agent": true, "removingAgent": true, "delivery": "Direct"}
