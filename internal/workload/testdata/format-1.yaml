# State as format 1 stores it, with NS for a namespace. Clusters keep such state for years: never edit this file to
# make a test pass. Add another beside it when the format rises.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: slipway-inventory, namespace: slipway-system}
data:
  format: "1"
  needsSlipway: v0.1.0
  state.json: |
    {"owner":"stored-owner","holder":"first-record","record":"team/shop","delivery":"Direct","platform":{"name":"stored","running":"1.2.0","adopted":"1.0.0","lowest":"1.0.0","highest":"1.2.0","logged":true},"steps":[{"name":"db","removeFirst":true,"releases":[{"name":"db","releaseName":"postgres","namespace":"NS"}],"chart":"postgres","highestChart":"2.0.0","timeoutSeconds":600},
     {"name":"init","dependsOn":["db"],"objects":[{"apiVersion":"batch/v1","kind":"Job","namespace":"NS","name":"init"}],"jobDone":"3f1c0b6a9d2e47c58a10b7e4"},
     {"name":"settings","dependsOn":["init"],"objects":[{"apiVersion":"v1","kind":"ConfigMap","namespace":"NS","name":"settings"}]}],"secrets":[{"namespace":"NS","name":"master","made":true}],"pullSecrets":[{"namespace":"NS","name":"registry","serviceAccounts":["default"]}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: slipway-migrations, namespace: slipway-system}
data:
  format: "1"
  needsSlipway: v0.1.0
  state.json: |
    {"platform":"stored","attempts":3,"entries":[{"number":1,"name":"first","version":"1.0.0","checksum":"sha256:1111111111111111111111111111111111111111111111111111111111111111","outcome":"Skipped"},
     {"number":2,"name":"second","version":"1.1.0","checksum":"sha256:2222222222222222222222222222222222222222222222222222222222222222","hasDown":true,"outcome":"Succeeded"},
     {"number":3,"name":"third","version":"1.2.0","checksum":"sha256:3333333333333333333333333333333333333333333333333333333333333333","hasDown":true,"outcome":"Failed","undoing":true,"error":"action 2: timed out","attempt":3,"done":1,"actions":2,"met":true}],"cleared":[4]}
---
apiVersion: v1
kind: Secret
metadata:
  name: slipway-migration-0002
  namespace: slipway-system
  annotations: {owner.slipway.dev/stored-owner: 0a1b2c3d4e5f60718293a4b5}
stringData:
  down.v1.json: |
    [{"timeout":300000000000,"patch":{"apiVersion":"v1","kind":"ConfigMap","namespace":"NS","name":"undone","type":"application/merge-patch+json","body":{"data":{"by":"second"}}},"if":{"apiVersion":"v1","kind":"ConfigMap","namespace":"NS","name":"settings","where":"true"}},
     {"timeout":300000000000,"delete":{"apiVersion":"v1","kind":"ConfigMap","namespace":"NS","selector":"era=new"},"if":{"apiVersion":"v1","kind":"ConfigMap","namespace":"NS","name":"done-already","absent":true}},
     {"timeout":300000000000,"forget":{"name":"gone","releaseName":"gone","namespace":"NS"}},
     {"timeout":300000000000,"job":{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"restore","namespace":"NS"},"spec":{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"main","image":"example.invalid/restore:1"}]}}}}}]
---
apiVersion: v1
kind: Secret
metadata:
  name: slipway-migration-0003
  namespace: slipway-system
  annotations: {owner.slipway.dev/stored-owner: 0a1b2c3d4e5f60718293a4b5}
stringData:
  down.v1.json: |
    [{"timeout":300000000000,"apply":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"done-already","namespace":"NS"}}]},
     {"timeout":300000000000,"apply":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"undone","namespace":"NS"}}]}]
