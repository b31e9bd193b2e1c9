package releasetest

import (
	"fmt"
	"maps"
)

// The chart's version is on its pods, as it is in many real charts.
const appTemplate = `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  {{- range $key, $value := .Values.data }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
---
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" .Values.network }}
metadata: {name: {{ .Release.Name }}}
spec:
  {{- if not .Values.network }}
  replicas: 1
  {{- end }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}, chart: {{ .Chart.Version | replace "+" "_" | quote }}}
      annotations: {sandbox.slipway.dev/startup: {{ .Values.startup }}}
    spec:
      hostNetwork: {{ .Values.network }}
      tolerations: [{operator: Exists}]
      containers:
        - name: app
          image: app:{{ .Values.tag }}
          resources: {requests: {cpu: 0.001}}
{{- range .Values.extra }}
---
{{ . }}
{{- end }}
`

// App returns the files of a chart with a ConfigMap and a Deployment, both named
// after the release. Its values are data, tag, startup, network (a host network
// DaemonSet instead) and extra (a list of more manifests).
func App(more map[string]string) map[string]string {
	files := map[string]string{
		"values.yaml":        "{data: {message: default}, tag: good, startup: 0s, network: false, extra: []}",
		"templates/app.yaml": appTemplate,
	}
	maps.Copy(files, more)
	return files
}

// CRD defines the kind Widget in a group, with these string fields in its spec.
func CRD(group string, fields ...string) string {
	properties := ""
	for _, field := range fields {
		properties += field + ": {type: string}, "
	}
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}
`, group, properties)
}

// Widget returns the manifest of an object of the kind that CRD defines.
func Widget(group, spec string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: widget}\nspec: %s\n", group, spec)
}

// ConfigMap returns the manifest of an empty ConfigMap.
func ConfigMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

// Claim returns the manifest of a PersistentVolumeClaim.
func Claim(name string) string {
	return "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: " + name + "}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n"
}

// Namespace returns the manifest of a Namespace.
func Namespace(name string) string {
	return "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}\n"
}

// Hook returns the manifest of a Job that Helm runs on these events. With the tag "broken" it fails.
func Hook(name, events, tag string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s, annotations: {helm.sh/hook: %q}}
spec:
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: hook, image: "hook:%s"}]}
`, name, events, tag)
}
