{{- /*
  The operator installs its own version, and takes spec.version as an order to upgrade. So the field is left out until
  the operator reports a version other than the one wanted. Once set it stays.
*/}}
{{- $live := lookup "install.verrazzano.io/v1beta1" "Verrazzano" "default" "verrazzano" }}
{{- $running := dig "status" "version" "" $live | trimPrefix "v" }}
{{- $differs := and $running (ne $running (trimPrefix "v" .Values.version)) }}
{{- $setVersion := or $differs (dig "spec" "version" "" $live) }}

# Something else makes these two namespaces. Waiting for them also gets each the record's pull secrets.
waits:
  - {name: platform-namespace, namespace: verrazzano-install}
  - {name: module-namespace, namespace: verrazzano-module-operator}
  - name: platform-operator
    dependsOn: [platform-namespace]
    namespace: verrazzano-install
    deployment: verrazzano-platform-operator
    timeout: 15m
  - name: module-operator
    dependsOn: [module-namespace]
    namespace: verrazzano-module-operator
    deployment: verrazzano-module-operator
    timeout: 15m
  - {name: verrazzano-crd, crd: verrazzanos.install.verrazzano.io, dependsOn: [platform-operator]}
  - {name: module-crd, crd: modules.platform.verrazzano.io, dependsOn: [module-operator]}

objects:
  {{- range $name, $module := .Values.modules }}
  - name: "module-{{ $name }}"
    dependsOn: [module-crd]
    namespace: verrazzano-module-operator
    timeout: 15m
    ready: has(self.status) && has(self.status.lastSuccessfulGeneration) && self.status.lastSuccessfulGeneration == self.metadata.generation
    manifests:
      - apiVersion: platform.verrazzano.io/v1alpha1
        kind: Module
        metadata: {name: {{ quote $name }}}
        spec:
          moduleName: {{ quote $name }}
          targetNamespace: {{ quote $module.namespace }}
          {{- with $module.version }}
          version: {{ quote . }}
          {{- end }}
          {{- with $module.values }}
          values: {{ toJson . }}
          {{- end }}
  {{- end }}

  - name: verrazzano
    dependsOn:
      - verrazzano-crd
      {{- range keys .Values.modules }}
      - "module-{{ . }}"
      {{- end }}
    namespace: default
    timeout: 1h
    # The operator's finalizer holds the resource until it has uninstalled, load balancers and all.
    removeFirst: true
    ready: >-
      has(self.status) && has(self.status.state) && self.status.state == 'Ready' &&
      (!has(self.spec.version) || self.spec.version in [self.status.version, 'v' + self.status.version])
    manifests:
      - apiVersion: install.verrazzano.io/v1beta1
        kind: Verrazzano
        metadata: {name: verrazzano}
        spec:
          profile: {{ quote .Values.profile }}
          environmentName: {{ quote .Cluster.Name }}
          {{- if $setVersion }}
          version: "v{{ trimPrefix "v" .Values.version }}"
          {{- end }}
