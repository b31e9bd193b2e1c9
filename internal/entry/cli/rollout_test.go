package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBadRolloutsAndOperatorSettingsAreRefusedWithNoCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()+"/none")
	const head = "apiVersion: slipway.dev/v1alpha1\nkind: Rollout\nmetadata: {name: up}\nspec:\n  to: {kubernetesVersion: v1.34.3}\n"
	const valid = head + "  selector: {}\n"
	for _, test := range []struct{ args, stdin, want string }{
		{"rollout start", "", "say what to move to"},
		{"rollout start --platform base", "", "--platform: write NAME@VERSION"},
		{"rollout plan --kubernetes-version 1.34", "", `"1.34" is not a full version`},
		{"rollout plan --platform a@1.0.0 --max-concurrent lots", "", "must be a count of at least 1"},
		{"rollout plan --platform a@1.0.0 --on-failure Panic", "", "use RollbackStage, RollbackAll or Halt"},
		{"rollout plan --platform a@1.0.0 -l a>b", "", "--selector"},
		{"rollout plan -f - --soak 1m", valid, "--soak: cannot be given with --filename"},
		{"rollout plan -f -", "", "has 0 documents"},
		{"rollout plan -f -", "apiVersion: v1\nkind: Pod\nmetadata: {name: up}", `is "Pod", but must be Rollout`},
		{"rollout plan -f -", head, "<stdin>:4: spec.selector: is missing"},
		{"rollout plan -f -", valid + "  stages: [{name: a, sok: 1m}]", `did you mean "soak"`},
		{"rollout plan -f -", valid + "  stages: [{name: a, soak: 3d}]", "soak"},
		{"rollout plan -f -", valid + "  stages:\n  - {name: a}\n  - {name: a}", `<stdin>:9: spec.stages[1].name: two stages are named "a"`},
		{"rollout plan -f -", valid + "  approved: [cannary]", `did you mean "canary"`},
		{"rollout plan -f -", valid + "  checks: [{name: a, object: {apiVersion: v1, kind: Pod, name: a}, expression: 'self.'}]", "spec.checks[0].expression"},
		{"rollout status --watch", "", "NAME is missing"},
		{"rollout approve up rest more", "", `unexpected argument "more"`},
		{"rollout start --platform a@1.0.0 -A -n shop", "", "would move the clusters outside --namespace shop"},
		{"rollout undo", "", "use one of abort, approve, list"},
		{"operator --shard EU", "", "--shard"},
		{"operator --metrics-auth", "", "needs --metrics-address"},
		{"init --image slipway:dev", "", "need --operator"},
		{"init --operator --values -", "replicas: many", "replicas"},
	} {
		var stderr bytes.Buffer
		code := Main(t.Context(), strings.Fields(test.args), strings.NewReader(test.stdin), &stderr, &stderr)
		assert.Contains(t, stderr.String(), test.want, test.args)
		assert.Equal(t, 2, code, test.args)
	}
}
