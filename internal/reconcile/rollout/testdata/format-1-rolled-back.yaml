# A rollout whose cluster had been rolled back by hand before it began. Never edit this file to make a test pass.
apiVersion: v1
kind: ConfigMap
metadata: {name: rollout.shop.base-3, namespace: slipway-system}
data:
  format: "1"
  needsSlipway: v0.1.0
  state.json: |
    {
      "namespace": "shop", "name": "base-3", "id": "a", "uid": "b", "sequence": 4, "stage": 0,
      "stages": [{"name": "canary", "maxConcurrent": 1}, {"name": "rest", "maxConcurrent": 1}],
      "clusters": [
        {"namespace": "shop", "name": "eu", "stage": 0, "state": "Moving", "rolledBackAt": "2026-01-02T03:04:05Z", "written": {"platform": {"name": "base", "version": "1.0.0"}},
         "from": {"platform": {"name": "base", "version": "2.0.0"}}, "to": {"platform": {"name": "base", "version": "3.0.0"}}},
        {"namespace": "shop", "name": "us", "stage": 1, "state": "Pending",
         "from": {"platform": {"name": "base", "version": "2.0.0"}}, "to": {"platform": {"name": "base", "version": "3.0.0"}}}
      ]
    }
