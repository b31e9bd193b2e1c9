package cluster

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
)

func TestAnUnusableSecretIsFoundInARedactedAndJoinedError(t *testing.T) {
	record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{SharedSecrets: []string{"login"}}}
	refused := CheckInputSecret(record, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login"}})
	err := redact.Withhold(errors.Join(problem.New("another"), fmt.Errorf("the login: %w", refused)), redact.NewWords())

	var found *problem.SecretError
	require.ErrorAs(t, err, &found)
	assert.Equal(t, "shop/login", found.Namespace+"/"+found.Name)
	assert.True(t, problem.Terminal(err))
	assert.EqualError(t, redact.Withhold(found, redact.NewWords()), redact.Withhold(found.Err, redact.NewWords()).Error())
}
