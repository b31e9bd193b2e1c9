releases:
  - name: network
    chart: demo-network
    namespace: demo-network
    privileged: true
    bootstrap: true

  - name: storefront
    chart: demo-app
    namespace: shop
    dependsOn: [network]
    values: {image: "example.com/storefront:{{ .Platform.Version }}"}

tests:
  - name: smoke
    namespace: shop
    spec:
      template:
        spec:
          containers: [{name: smoke, image: "example.com/storefront-smoke:{{ .Platform.Version }}"}]
