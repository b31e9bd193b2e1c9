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

// Deployment returns the manifest of a Deployment called web. spec and container are YAML fields, each followed by a comma.
func Deployment(spec, container string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {%s selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{%s name: web, image: "web:1"}]}}}
`, spec, container)
}

// Autoscaler is the manifest of a HorizontalPodAutoscaler for the Deployment web.
const Autoscaler = `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
`

// Secret returns the manifest of a Secret called login, with this stringData.
func Secret(stringData string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: " + stringData + "\n"
}

// OpenCRD defines the kind Widget, with any fields in a spec's items, in these versions. The first is stored.
func OpenCRD(group string, versions ...string) string {
	manifest := fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
`, group)
	for i, version := range versions {
		manifest += fmt.Sprintf(`    - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
        size: {type: integer}, limits: &limits {type: object, additionalProperties: {type: string}},
        items: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
          items: {type: object, required: [name], properties: {name: {type: string}, limits: *limits}}}}}}}}}
`, version, i == 0)
	}
	return manifest
}

// With returns values that add these manifests to the chart.
func With(manifests ...string) Values { return Values{"extra": manifests} }

// ClientSide is the policy of a release that does not use server-side apply.
const ClientSide = "install: {serverSideApply: false}"

// FloatTemplate renders only if the value maxBytes is a float, as it is under `helm -f`.
const FloatTemplate = `{{ if gt .Values.maxBytes 0.0 }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: limit}, data: {maxBytes: {{ int64 .Values.maxBytes | quote }}}}
{{ end }}`
