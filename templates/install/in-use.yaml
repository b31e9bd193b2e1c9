# Each record's state lists the templates and platforms that its cluster runs, is moving to, or ran last.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway-in-use
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [slipway.dev], apiVersions: ["*"], resources: [clustertemplates, platforms], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], resourceNames: [slipway-system], operations: [DELETE]}
  variables:
    - name: record
      expression: params.metadata.?annotations['slipway.dev/record'].orValue('')
    - name: uses
      expression: params.metadata.?annotations['slipway.dev/uses'].orValue('').split(',')
  validations:
    - expression: "!((request.kind.kind + '/' + oldObject.metadata.name) in variables.uses)"
      reason: Forbidden
      messageExpression: "'cluster ' + variables.record + ' runs this version, or needs it to roll back; move or delete that cluster first'"
    - expression: request.kind.kind != 'Namespace' || variables.record == ''
      reason: Forbidden
      messageExpression: "'this namespace holds the state of cluster ' + variables.record + '; delete or orphan every cluster first'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway-in-use
spec:
  policyName: slipway-in-use
  paramRef:
    namespace: slipway-system
    selector:
      matchLabels: {slipway.dev/inventory: "true"}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
