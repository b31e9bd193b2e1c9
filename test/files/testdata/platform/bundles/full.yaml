objects:
  - name: settings
    files: [files/settings.yaml]
releases:
  - name: app
    chart: app
    namespace: shop
    values:
      labels: {team: shop}
      owner: "{{ .Values.owner.team }}"
      banner: "{{ include `banner` . | b64enc }}"
