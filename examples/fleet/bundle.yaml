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
    timeout: 20s
    values:
      # On the sandbox, an image tagged "broken" never gets ready.
      image: example.com/storefront:{{ if eq .Platform.Version "1.2.0" }}broken{{ else }}{{ .Platform.Version }}{{ end }}
