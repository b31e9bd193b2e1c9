package v1alpha1

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestARolloutsValueStandsUntilItsOwnerEditsThatValue(t *testing.T) {
	values := func(text string) *apiextensionsv1.JSON { return &apiextensionsv1.JSON{Raw: []byte(text)} }
	record := &WorkloadCluster{Spec: WorkloadClusterSpec{Assigned: &Assignment{}, Platform: &PlatformSelection{
		VersionedRef: VersionedRef{Name: "base", Version: "1.0.0"}, Values: values(`{"a":{"x":1,"y":1},"same":true}`),
	}}}
	assigned := record.Spec.Assigned
	assigned.To.Values, assigned.Overrides.Values = record.Spec.OverrideValues(values(`{"a":{"x":2},"big":9007199254740993,"same":true}`))
	assert.Equal(t, `{"a":{"x":2},"big":9007199254740993}`, string(assigned.To.Values.Raw))

	for written, effective := range map[string]string{
		`{"a":{"x":1,"y":1},"same":true}`: `{"a":{"x":2,"y":1},"big":9007199254740993,"same":true}`,
		`{"a":{"x":1,"y":5}}`:             `{"a":{"x":2,"y":5},"big":9007199254740993}`,
		`{"a":{"x":3}}`:                   `{"a":{"x":3},"big":9007199254740993}`,
		`{"a":{"x":1},"big":0}`:           `{"a":{"x":2},"big":0}`,
		`{}`:                              `{"big":9007199254740993}`,
	} {
		record.Spec.Platform.Values = values(written)
		assert.Equal(t, effective, string(record.Effective().Spec.Platform.Values.Raw), written)
	}
}

func TestSameValuesComparesContent(t *testing.T) {
	values := func(text string) *apiextensionsv1.JSON { return &apiextensionsv1.JSON{Raw: []byte(text)} }
	assert.True(t, SameValues(nil, nil))
	assert.True(t, SameValues(nil, values(`{}`)))
	assert.True(t, SameValues(values(`{ }`), nil))
	assert.True(t, SameValues(values(`{"a":1,"b":2}`), values(`{"b": 2, "a": 1}`)))
	assert.False(t, SameValues(nil, values(`{"a":1}`)))
	assert.False(t, SameValues(values(`{"a":1}`), values(`{"a":2}`)))
}
