# A history with every field set. Never edit this file to make a test pass.
apiVersion: v1
kind: ConfigMap
metadata: {name: history.shop.eu, namespace: slipway-system}
data:
  format: "1"
  needsSlipway: v0.1.0
  state.json: |
    {
      "id": "bcdfghjklmnpqrst",
      "uid": "00000000-0000-0000-0000-000000000001",
      "entries": [
        {"time": "2026-01-02T03:04:05Z", "kind": "Drift", "summary": "Deployment shop/web: spec.replicas", "outcome": "Succeeded", "repeats": 2},
        {"time": "2026-01-02T04:04:05Z", "kind": "Change", "by": "oncall", "verified": true, "outcome": "Failed", "error": "web: timed out",
         "fields": [{"path": "platform.version", "from": "1.2.0", "to": "1.3.0"}], "open": true, "generations": {"from": 6, "to": 7}}
      ],
      "seen": {
        "generation": 7,
        "spec": {"existing": {"cluster": {"name": "eu"}}, "platform": {"name": "base", "version": "1.3.0"}},
        "secrets": {"registry": "fedcba9876543210"}
      },
      "good": {"platform": {"name": "base", "version": "1.2.0"}, "settings": {"values": {"replicas": 2}}, "since": "2026-01-01T00:00:00Z"},
      "previous": {"template": {"name": "aws", "version": "1.0.0"}, "variables": {"REGION": "eu-west-1"}, "since": "2025-12-01T00:00:00Z"}
    }
