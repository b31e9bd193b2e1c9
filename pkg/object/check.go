package object

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
)

// Check reports whether a wait for an object is done. The object is nil if it is absent, and must not be modified. While
// done is false, state describes the object for people. An error ends the wait.
type Check func(o *unstructured.Unstructured) (done bool, state string, err error)

// CheckAll is a Check of a set of objects, sorted by namespace and name.
type CheckAll func(all []*unstructured.Unstructured) (done bool, state string, err error)

// Exists is a Check that is done when the object exists.
func Exists(o *unstructured.Unstructured) (bool, string, error) {
	return o != nil, "does not exist yet", nil
}

// Gone is a Check that is done when the object is absent. Its state names the finalizers that delay the deletion.
func Gone(o *unstructured.Unstructured) (bool, string, error) {
	switch {
	case o == nil:
		return true, "", nil
	case o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) > 0:
		return false, "held by finalizer " + strings.Join(o.GetFinalizers(), ", "), nil
	default:
		return false, "still exists", nil
	}
}

// Ready is a Check that is done when kstatus calls the object Current, or for a Job when it is Complete. It returns an error
// for a failure that is final.
func Ready(o *unstructured.Unstructured) (bool, string, error) {
	if o == nil {
		return Exists(o)
	}
	result, err := status.Compute(o)
	if err != nil {
		return false, "", fmt.Errorf("reading its status: %w", err)
	}
	switch o.GroupVersionKind() {
	case gvr.Job:
		if holds, why := condition(o, "Failed"); holds {
			return false, "", errors.New("failed: " + why)
		}
		done, _ := condition(o, "Complete")
		return done, result.Message, nil
	case gvr.Pod:
		// kstatus calls an unschedulable or crashing pod Failed, though it may recover, and one in phase Failed Current.
		if phase, _, _ := unstructured.NestedString(o.Object, "status", "phase"); phase == "Failed" {
			return false, "", errors.New("failed")
		}
	default:
		if result.Status == status.FailedStatus {
			return false, "", errors.New(result.Message)
		}
	}
	return result.Status == status.CurrentStatus, result.Message, nil
}

func condition(o *unstructured.Unstructured, kind string) (holds bool, message string) {
	parsed, err := status.GetObjectWithConditions(o.Object)
	if err != nil {
		return false, ""
	}
	for _, c := range parsed.Status.Conditions {
		if c.Type == kind {
			return c.Status == "True", c.Message
		}
	}
	return false, ""
}

// expressionCost bounds one evaluation, at the API server's limit for a validation rule.
const expressionCost = 1_000_000

// Expression compiles a CEL expression about `self` into a Check. An object that is absent, or that lacks a field
// which the expression reads, is not done yet. The Check's messages quote nothing from the object.
func Expression(source string) (Check, error) {
	env, err := cel.NewEnv(cel.Variable("self", cel.DynType), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings())
	if err != nil {
		return nil, fmt.Errorf("preparing CEL: %w", err)
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, problem.New("the CEL expression does not compile (the object is `self`): %v", issues.Err())
	}
	if out := ast.OutputType(); !out.IsExactType(cel.BoolType) && !out.IsExactType(cel.DynType) {
		return nil, problem.New("the CEL expression %q gives %s; it must give true or false", source, out)
	}
	program, err := env.Program(ast, cel.CostLimit(expressionCost))
	if err != nil {
		return nil, problem.New("the CEL expression %q cannot run: %v", source, err)
	}
	return func(o *unstructured.Unstructured) (bool, string, error) {
		if o == nil {
			return Exists(o)
		}
		value, _, err := program.Eval(map[string]any{"self": o.Object})
		if err != nil {
			return false, source + ": " + evaluationFailure(ast, err), nil
		}
		done, ok := value.Value().(bool)
		if !ok {
			return false, "", problem.New("the CEL expression %q gave %s; it must give true or false", source, value.Type())
		}
		return done, source + " is false", nil
	}, nil
}

// evaluationFailure describes an error of evaluation. CEL's errors can quote the object's data, so only one that names a
// field of the expression itself is passed on.
func evaluationFailure(expression *cel.Ast, err error) string {
	root := celast.NavigateAST(expression.NativeRep())
	for _, selection := range celast.MatchDescendants(root, celast.KindMatcher(celast.SelectKind)) {
		if err.Error() == "no such key: "+selection.AsSelect().FieldName() {
			return err.Error()
		}
	}
	return "it cannot be evaluated: a key or an item is absent, a value has another type or form, or it costs too much"
}
