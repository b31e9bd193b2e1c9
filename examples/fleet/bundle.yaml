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
    {{- if eq .Platform.Version "1.2.0" }}
    # On the sandbox, an image tagged "broken" never gets ready. The short timeout keeps the demo short.
    timeout: 15s
    values: {image: "example.com/storefront:broken"}
    {{- else }}
    values: {image: "example.com/storefront:{{ .Platform.Version }}"}
    {{- end }}
