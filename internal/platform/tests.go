package platform

import (
	"errors"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// testSpec is a Job that only a rollout's check runs.
type testSpec struct {
	// Name is what a check calls it. The Job is named test-NAME.
	Name string `json:"name" required:"true"`
	// Namespace is made if it is missing, and gets the record's pull secrets.
	Namespace string `json:"namespace" required:"true"`
	// Timeout is 5m by default.
	Timeout *metav1.Duration `json:"timeout"`
	// Spec is a Job's spec. By default it is not retried, and is deleted a day after it has ended.
	Spec runtime.RawExtension `json:"spec" required:"true"`
}

// parseTests returns the Job of each of a bundle's tests by the test's name, and the namespaces that they need.
func parseTests(file bundleFile, steps []*parsedStep) (jobs map[string]*unstructured.Unstructured, namespaces []namespaceSpec, _ error) {
	var problems []error
	for i, test := range file.spec.Tests {
		at := file.at.item("tests", i)
		limit, timeoutErr := timeout(at, test.Timeout)
		manifest, err := job(at, "test-"+test.Name, test.Namespace, test.Spec)
		problems = append(problems, timeoutErr, err, checkLabel(at.field("name"), test.Name), checkLabel(at.field("namespace"), test.Namespace))
		if err != nil {
			continue
		}
		if jobs[test.Name] != nil || len(manifest.GetName()) > 63 {
			problems = append(problems, at.field("name").problem("must be unique among the tests, and at most 58 characters"))
		}
		for _, step := range steps {
			if step.Job != nil && step.Job.GetName() == manifest.GetName() {
				problems = append(problems, at.field("name").problem("its Job would have the name of step %q; rename either", step.Name))
			}
		}
		defaults := map[string]any{
			"backoffLimit": int64(0), "activeDeadlineSeconds": int64(math.Ceil(limit.Seconds())), "ttlSecondsAfterFinished": int64(24 * 3600),
		}
		manifest.Object = merge(map[string]any{"spec": defaults}, manifest.Object)
		if jobs == nil {
			jobs = map[string]*unstructured.Unstructured{}
		}
		jobs[test.Name], namespaces = manifest, append(namespaces, namespaceSpec{Name: test.Namespace})
	}
	return jobs, namespaces, errors.Join(problems...)
}
