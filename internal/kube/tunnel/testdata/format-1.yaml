apiVersion: v1
kind: Secret
metadata: {name: store-17-slipway-agent, namespace: shop}
type: slipway.dev/agent
data:
  token: YWNjZXNz
  identity: NWIzOTc1NjUxYzNjYWI5MmQwNDRjMDk2ZGMzMGExYzJkOTUyNTQ5NzQ1NzQ3MmRlNDhjNTFlY2IzNjNkMWY0YQ==
  join: NTgzOTMyMTYwMzJiZTYyNTc3ODRhYzBjNmE3M2VmYjJhMDg0ZTI3YjRjZmZmMWU2YWNlZTdiN2U2YWI5M2IxMA==
  joinExpires: MjAyNy0wMS0wMVQwMTowMDowMFo=
  gateways: MTAuMC4wLjU6ODQ0MyAxMC4wLjAuNjo4NDQz
  connected: MjAyNy0wMS0wMVQwMDowMDowMFo=
