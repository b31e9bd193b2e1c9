# The page that format-2.yaml names, cut to two clusters. Never edit this file to make a test pass.
apiVersion: v1
kind: ConfigMap
metadata: {name: rollout-page.0b.shop.base-3, namespace: slipway-system}
data:
  format: "2"
  needsSlipway: v0.2.0
  state.json: |
    {
      "id": "a", "revision": 3,
      "versions": [
        {}, {"platform": {"name": "base", "version": "2.0.0"}}, {"platform": {"name": "base", "version": "3.0.0"}},
        {"platform": {"name": "base", "version": "1.0.0"}}
      ],
      "clusters": [
        {"namespace": "shop", "name": "eu", "id": "c", "stage": 0, "state": "Moving", "order": 1, "generation": 5,
         "began": "2026-01-05T12:00:00Z", "since": "2026-01-05T12:00:00Z", "from": 1, "to": 2, "back": 3, "written": 3},
        {"namespace": "shop", "name": "us", "id": "d", "stage": 0, "state": "Pending", "from": 1, "to": 2}
      ]
    }
