package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
)

func TestStatusSaysWhatToDoNext(t *testing.T) {
	admin := &admincluster.Connector{NamespaceFlag: "team"}
	for _, test := range []struct {
		reason      string
		hasOperator bool
		want        string
	}{
		{v1.ReasonProgressing, false, `"slipway apply" continues`},
		{v1.ReasonProgressing, true, "^$"},
		{v1.ReasonDeleting, false, `"slipway delete shop -n team" continues`},
		{v1.ReasonFailed, false, "Mend the cause"},
		{v1.ReasonInvalid, true, "until the input changes"},
		{v1.ReasonSuspended, false, "^$"},
	} {
		r := &v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "shop"}}
		r.Status.Conditions = []metav1.Condition{{Type: v1.ConditionReady, Reason: test.reason}}
		assert.Regexp(t, test.want, advice(admin, r, test.hasOperator), test.reason)
	}
}
