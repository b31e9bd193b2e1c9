apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {owner: {{ quote .Values.owner }}}
