package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

// Slipway fills in or reads these variables itself.
const (
	clusterName       = "CLUSTER_NAME"
	namespace         = "NAMESPACE"
	kubernetesVersion = "KUBERNETES_VERSION"
	controlPlaneCount = "CONTROL_PLANE_MACHINE_COUNT"
	poolName          = "POOL_NAME"
	poolLabels        = "POOL_LABELS"
	poolTaints        = "POOL_TAINTS"
	// machineRevision is accepted for every template. Changing it replaces machines.
	machineRevision = "MACHINE_REVISION"
)

// filledFrom returns the field of the record that fills a variable, or "".
func filledFrom(variable string) string {
	return map[string]string{
		clusterName: "metadata.name", namespace: "metadata.namespace", kubernetesVersion: "spec.kubernetesVersion",
		controlPlaneCount: "spec.controlPlane.replicas",
		poolName:          "spec.nodePools", poolLabels: "spec.nodePools", poolTaints: "spec.nodePools",
	}[variable]
}

// countsWorkers reports whether a variable is WORKER_MACHINE_COUNT, or a provider's name for it.
func countsWorkers(variable string) bool {
	return strings.HasSuffix(variable, "_MACHINE_COUNT") && variable != controlPlaneCount
}

// scope is a part of the record that can have variables of its own.
type scope struct {
	// field is the part's path in the record.
	field     string
	variables map[string]string
	pool      *v1.NodePool
}

func clusterScope(record *v1.WorkloadCluster) scope {
	return scope{field: "spec", variables: record.Spec.Variables}
}

func controlPlaneScope(record *v1.WorkloadCluster) scope {
	return scope{field: "spec.controlPlane", variables: cmp.Or(record.Spec.ControlPlane, &v1.ControlPlane{}).Variables}
}

func poolScopes(record *v1.WorkloadCluster) []scope {
	var scopes []scope
	for i := range record.Spec.NodePools {
		pool := &record.Spec.NodePools[i]
		scopes = append(scopes, scope{field: fmt.Sprintf("spec.nodePools[%d]", i), variables: pool.Variables, pool: pool})
	}
	return scopes
}

// filled returns the variables that the record's own fields set.
func (e *executor) filled(s scope) map[string]string {
	filled := map[string]string{
		clusterName: e.record.Name, namespace: e.record.Namespace, kubernetesVersion: e.record.Spec.Written().KubernetesVersion,
		poolName: "", poolLabels: "", poolTaints: "",
	}
	if controlPlane := e.record.Spec.ControlPlane; controlPlane != nil && controlPlane.Replicas != nil {
		filled[controlPlaneCount] = strconv.Itoa(int(*controlPlane.Replicas))
	}
	if s.pool == nil {
		return filled
	}
	labels, taints := labelFlag(kubeletLabels(s.pool)), strings.Join(taintFlags(s.pool.Taints), ",")
	for name, value := range map[string]string{poolName: s.pool.Name, poolLabels: labels, poolTaints: taints} {
		if e.template.hasVariable(name) { // Pools that differ only in what the template ignores can share an output.
			filled[name] = value
		}
	}
	for name := range e.template.known {
		if countsWorkers(name) {
			filled[name] = strconv.FormatInt(replicasOf(s.pool), 10)
		}
	}
	return filled
}

// values returns a scope's variables. Each source overrides those before it.
func (e *executor) values(s scope) (map[string]string, error) {
	filled := e.filled(s)
	values := map[string]string{controlPlaneCount: "1"}
	for name, v := range e.template.known {
		if countsWorkers(name) && v.Required {
			values[name] = "1"
		}
	}
	if e.template.versionAlias != "" {
		values[e.template.versionAlias] = filled[kubernetesVersion]
	}
	for _, v := range e.template.spec.Variables {
		if v.Default != nil && !e.template.isOwnDefault(v.Name, *v.Default) {
			values[v.Name] = *v.Default
		}
	}
	perVersion, err := e.template.expand(e.template.forVersion(filled[kubernetesVersion]), filled)
	if err != nil {
		return nil, err
	}
	maps.Copy(values, perVersion)
	for _, given := range []map[string]string{e.secrets, e.record.Spec.Variables, s.variables} {
		for name, value := range given {
			// A form such as Rancher's submits the defaults that it displayed: an empty value, or the template's own default
			// with ${...} in it. Neither counts as setting the variable.
			_, hasDefault := values[name]
			isDefault := value == "" && hasDefault || strings.Contains(value, "${") && e.template.isOwnDefault(name, value)
			if !isDefault {
				values[name] = value
			}
		}
	}
	fixed, err := e.template.expand(e.template.spec.Fixed, filled)
	maps.Copy(values, fixed)
	maps.Copy(values, filled)
	return values, err
}

// isOwnDefault reports whether a value equals the default in the template's text, which applies without being set.
func (t *template) isOwnDefault(variable, value string) bool {
	own := t.known[variable].Default
	return own != nil && withoutQuotes(*own) == value
}

func withoutQuotes(text string) string {
	if len(text) >= 2 && text[0] == text[len(text)-1] && strings.ContainsAny(text[:1], `"'`) {
		return text[1 : len(text)-1]
	}
	return text
}

// forVersion merges spec.perVersion for a version such as v1.34.3+k3s1: first v1.34, then v1.34.3, then the whole version.
func (t *template) forVersion(version string) map[string]string {
	release := version[:strings.IndexAny(version+"+", "+-")]
	merged := map[string]string{}
	for _, key := range []string{release[:max(0, strings.LastIndexByte(release, '.'))], release, version} {
		maps.Copy(merged, t.spec.PerVersion[strings.TrimPrefix(key, "v")])
		maps.Copy(merged, t.spec.PerVersion[key])
	}
	return merged
}

// versionsWith lists the versions for which the template has a value of a variable.
func (t *template) versionsWith(variable string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.spec.PerVersion)), func(version string) bool {
		_, has := t.spec.PerVersion[version][variable]
		return !has
	})
}

// expand substitutes the filled variables into the values of spec.fixed or spec.perVersion.
func (t *template) expand(variables, filled map[string]string) (map[string]string, error) {
	expanded := map[string]string{}
	for name, text := range variables {
		parsed, _, err := templates.ParseClusterctl(t.file+", variable "+name, text)
		if err == nil {
			expanded[name], err = parsed.Text(filled)
		}
		if err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// variablesInUse returns the template's variables and those of the patches that values turn on. A variable that
// spec.perVersion sets for some version, and that has no default, is required for every version.
func (t *template) variablesInUse(values map[string]string) (variables []templates.Variable) {
	for name, v := range t.known {
		v.Required = v.Required || len(t.versionsWith(name)) > 0 && v.Default == nil
		variables = append(variables, v)
	}
	for _, p := range t.patches {
		if p.isOn(values) {
			variables = append(variables, p.variables...)
		}
	}
	return variables
}

// checkVariables checks the variables that the record sets. It skips those from Secrets, because one Secret may serve
// several templates.
func (b *builder) checkVariables() {
	for _, s := range append([]scope{clusterScope(b.record), controlPlaneScope(b.record)}, poolScopes(b.record)...) {
		filled := b.filled(s)
		fixed, _ := b.template.expand(b.template.spec.Fixed, filled) // The executor reports this error.
		for _, name := range slices.Sorted(maps.Keys(s.variables)) {
			field := s.field + ".variables." + name
			if value, ok := fixed[name]; ok && value != s.variables[name] {
				b.refuse(field, "template %s fixes this variable; remove it", b.template.ref)
			} else if value, ok := filled[name]; ok && value != s.variables[name] {
				b.refuse(field, "this variable is filled from %s; set that, and remove this",
					cmp.Or(filledFrom(name), s.field+".replicas"))
			} else if !b.template.hasVariable(name) && filledFrom(name) == "" && name != machineRevision {
				b.checkUnknown(field, name, s)
			}
		}
	}
}

// checkUnknown refuses a variable that is probably a typo, because the intended one would silently keep its default. Any
// other unknown variable is only a warning, so that a rollout to a template that has dropped a variable does not stall.
func (b *builder) checkUnknown(field, name string, s scope) {
	near := slices.DeleteFunc(slices.Collect(maps.Keys(b.template.known)), func(known string) bool {
		_, inScope := s.variables[known]
		return inScope || !oneTypoApart(strings.ToUpper(name), strings.ToUpper(known))
	})
	if len(near) > 0 {
		b.refuse(field, "template %s has no such variable; did you mean %q?", b.template.ref, slices.Min(near))
		return
	}
	b.warn("%s: template %s has no such variable, so it is ignored%s",
		field, b.template.ref, problem.Suggest(name, slices.Collect(maps.Keys(b.template.known))))
}

// oneTypoApart reports whether two names differ by at most one letter, or by two adjacent letters that are swapped.
func oneTypoApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}

func (e *executor) addMissing(s scope, variables ...string) {
	for _, name := range variables {
		if !slices.ContainsFunc(e.missing[name], func(other scope) bool { return other.field == s.field }) {
			e.missing[name] = append(e.missing[name], s)
		}
	}
}

// missingProblems reports each missing variable once, however many pools lack it.
func (e *executor) missingProblems() []error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(e.missing)) {
		scopes, subject := e.missing[name], name
		s := scopes[0]
		if slices.ContainsFunc(scopes, func(s scope) bool { return s.field == "spec" }) {
			s = clusterScope(e.record)
		} else if len(scopes) > 1 {
			subject, s = fmt.Sprintf("%s, which %d pools or the control plane need,", name, len(scopes)), clusterScope(e.record)
		} else if s.pool != nil {
			subject = fmt.Sprintf("pool %q: %s", s.pool.Name, name)
		}
		if versions := e.template.versionsWith(name); len(versions) > 0 {
			problems = append(problems, problem.Field("spec.kubernetesVersion",
				"template %s has %s only for %s; choose one of those, or set it under %s.variables",
				e.template.ref, name, strings.Join(versions, ", "), s.field))
			continue
		}
		problems = append(problems, problem.Field(s.field+".variables",
			"%s is not set; add it here, or to a Secret in spec.variablesFrom", subject))
	}
	return problems
}
