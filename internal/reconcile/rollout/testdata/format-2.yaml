# The header of a rollout that keeps its clusters in pages. Never edit this file to make a test pass.
apiVersion: v1
kind: ConfigMap
metadata: {name: rollout.shop.base-3, namespace: slipway-system}
data:
  format: "2"
  needsSlipway: v0.2.0
  state.json: |
    {
      "namespace": "shop", "name": "base-3", "id": "a", "uid": "b", "sequence": 4, "stage": 0, "started": 1,
      "stages": [{"name": "all", "maxConcurrent": 1}], "clusters": null, "pages": [3], "changing": 1
    }
