package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestAStateBelongsOnlyToItsOwnRecord(t *testing.T) {
	stored := state{ID: "ours", UID: "first"}
	for name, c := range map[string]struct {
		stored  state
		marked  string
		uid     types.UID
		allow   []v1.Consent
		refusal string
	}{
		"a later run":                {stored: stored, marked: "ours", uid: "first"},
		"a restore":                  {stored: stored, marked: "ours", uid: "second"},
		"killed before it is marked": {stored: stored, uid: "first"},
		"a namesake":                 {stored: stored, uid: "second", refusal: "an earlier record of this name"},
		"a namesake not yet stored":  {stored: state{ID: "ours"}, refusal: "an earlier record of this name"},
		"a namesake that adopts":     {stored: stored, uid: "second", allow: []v1.Consent{v1.AllowAdopt}},
		"another backup's record":    {stored: stored, marked: "theirs", allow: []v1.Consent{v1.AllowAdopt}, refusal: "from the same backup"},
		"lost state":                 {marked: "ours", allow: []v1.Consent{v1.AllowAdopt}, refusal: "is missing"},
	} {
		id, err := identify(&v1.WorkloadCluster{
			ObjectMeta: metav1.ObjectMeta{UID: c.uid, Annotations: map[string]string{v1.IDAnnotation: c.marked}},
			Spec:       v1.WorkloadClusterSpec{Allow: c.allow},
		}, c.stored)
		if c.refusal == "" {
			assert.NoError(t, err, name)
			assert.Equal(t, "ours", id, name)
		} else {
			assert.ErrorContains(t, err, c.refusal, name)
		}
	}
}

func TestOnlyAnUnexpiredRollbackMayDowngrade(t *testing.T) {
	old, next := &v1.VersionedRef{Name: "base", Version: "1.0.0"}, &v1.VersionedRef{Name: "base", Version: "2.0.0"}
	for name, c := range map[string]struct {
		written, overrides *v1.VersionedRef
		may                bool
	}{
		"back to what is written":       {old, old, true},
		"back past what is written":     {next, next, true},
		"an old file, after the expiry": {old, nil, false},
	} {
		record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{
			Platform: &v1.PlatformSelection{VersionedRef: *c.written},
			Assigned: &v1.Assignment{To: v1.Versions{Platform: old}, Overrides: v1.Versions{Platform: c.overrides}, Rollback: true},
		}}
		assert.Equal(t, c.may, rollingBack(&scope{stored: &storedRecord{last: record}}), name)
	}
}

func TestACheckCountsOnlyForTheSameInputs(t *testing.T) {
	for name, change := range map[string]func(*CheckReceipt, *scope){
		"":                 func(*CheckReceipt, *scope) {},
		"another spec":     func(_ *CheckReceipt, s *scope) { s.record.Spec.Allow = []v1.Consent{v1.AllowAdopt} },
		"other labels":     func(_ *CheckReceipt, s *scope) { s.record.Labels = map[string]string{"ring": "canary"} },
		"a changed Secret": func(_ *CheckReceipt, s *scope) { s.secrets.seen["values"].ResourceVersion = "2" },
		"a run in between": func(c *CheckReceipt, _ *scope) { c.state.InventoryWritten = true },
		"an old check":     func(c *CheckReceipt, _ *scope) { c.at = c.at.Add(-time.Minute) },
	} {
		s := &scope{record: &v1.WorkloadCluster{}, secrets: &secretReader{seen: map[string]*corev1.Secret{"values": {}}}}
		checked := &CheckReceipt{at: time.Now(), record: s.record.DeepCopy(), secrets: s.secrets.versions()}
		change(checked, s)
		assert.Equal(t, name == "", checked.covers(s, state{}), name)
	}
}
