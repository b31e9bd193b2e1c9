package variables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/templates/crds"
)

// Check returns every problem for which the API server would refuse a new record, each with its field. It runs the API
// server's own validation code on the embedded CRD, so the two cannot disagree.
func Check(record *v1.WorkloadCluster) error {
	rules, err := recordRules()
	if err != nil {
		return fmt.Errorf("reading the built-in CRD: %w", err)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(record)
	if err != nil {
		return problem.New("the record is not valid JSON: %v", err)
	}
	delete(content, "status")
	defaulting.Default(content, rules.structural)

	failures := metavalidation.ValidateObjectMeta(&record.ObjectMeta, record.Namespace != "",
		metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	failures = append(failures, validation.ValidateCustomResource(nil, content, rules.schema)...)
	failures = append(failures, listtype.ValidateListSetsAndMaps(nil, rules.structural, content)...)
	if record.Name != "" { // The rule on the name cannot run without one.
		broken, _ := rules.cel.Validate(context.Background(), nil, rules.structural, content, nil, celconfig.RuntimeCELCostBudget)
		failures = append(failures, broken...)
	}

	slices.SortStableFunc(failures, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	problems := make([]error, len(failures))
	for i, failure := range failures {
		problems[i] = explain(failure)
	}
	return errors.Join(problems...)
}

type validators struct {
	structural *schema.Structural
	schema     validation.SchemaValidator
	cel        *cel.Validator
}

// recordRules compiles the embedded CRD, which never changes, on first use.
var recordRules = sync.OnceValues(func() (*validators, error) {
	data, err := crds.Files.ReadFile("slipway.dev_workloadclusters.yaml")
	if err != nil {
		return nil, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(data, &crd); err != nil {
		return nil, err
	}
	var props apiextensions.JSONSchemaProps
	versioned := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(versioned, &props, nil); err != nil {
		return nil, err
	}
	rules := &validators{}
	rules.structural, err = schema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	rules.cel = cel.NewValidator(rules.structural, true, celconfig.PerCallLimit)
	rules.schema, _, err = validation.NewSchemaValidator(&props)
	return rules, err
})

// explain rewrites one of the API server's validation errors as a problem that says what to write instead.
func explain(failure *field.Error) error {
	path, detail := failure.Field, strings.TrimPrefix(failure.Detail, failure.Field+" in body ")
	text, isText := failure.BadValue.(string)
	pattern := strings.HasPrefix(detail, "should match")
	switch {
	case path == "<nil>": // The only rule on the whole record is about its name.
		return problem.Field("metadata.name", "%s", strings.TrimPrefix(detail, "metadata.name "))
	case failure.Type == field.ErrorTypeRequired, isText && text == "" && failure.Type == field.ErrorTypeInvalid:
		detail = "is required"
	case failure.Type == field.ErrorTypeDuplicate:
		detail = strings.TrimPrefix(failure.ErrorBody(), "Duplicate value: ") + " is listed twice; remove or rename one"
	case failure.Type == field.ErrorTypeNotSupported:
		detail = fmt.Sprintf("%q is not one of %s", failure.BadValue, strings.TrimPrefix(detail, "supported values: "))
	case pattern && strings.HasSuffix(path, "kubernetesVersion"):
		detail = fmt.Sprintf("%q must be a version with three numbers, such as v1.34.3", text)
	case pattern && strings.HasSuffix(path, "ersion"):
		detail = fmt.Sprintf("%q must be a version with three numbers, such as 1.2.0", text)
	case pattern && strings.HasSuffix(path, ".name"), strings.Contains(detail, "lowercase RFC 1123"):
		detail = fmt.Sprintf("%q must be lower-case letters, digits and hyphens, and start and end with a letter or a digit", text)
	case strings.HasPrefix(path, "metadata.") && isText:
		reason, _, _ := strings.Cut(detail, " (e.g.")
		detail = fmt.Sprintf("%q: %s", text, reason)
	}
	return problem.Field(path, "%s", detail)
}
