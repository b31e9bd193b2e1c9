# The fields of format 1 that format-1.yaml lacks, as a killed run leaves them. Never edit this file to make a test pass.
items:
  - metadata: {name: slipway-inventory, namespace: slipway-system}
    data:
      format: "1"
      needsSlipway: v0.1.0
      state.json: |
        {"owner":"stored-owner","holder":"stored-owner","record":"team/shop","delivery":"Flux",
         "steps":[{"name":"db","releases":[{"name":"db","releaseName":"postgres","namespace":"db"}],"chart":"postgres","highestChart":"2.0.0"}]}
  - metadata: {name: slipway-migrations, namespace: slipway-system}
    data:
      format: "1"
      needsSlipway: v0.1.0
      state.json: |
        {"platform":"stored","attempts":2,"cleared":[2],"entries":[
         {"number":1,"name":"first","version":"1.1.0","checksum":"sha256:1111111111111111111111111111111111111111111111111111111111111111","outcome":"Started","attempt":2,"actions":1,"met":true}]}
