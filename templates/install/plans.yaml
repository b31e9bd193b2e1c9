# The operator plans with the rights that a request's user has, so nobody may name another.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway-plan-user
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [slipway.dev], apiVersions: ["*"], resources: [planrequests], operations: [CREATE]}
  validations:
    - expression: >-
        object.spec.user.?username.orValue('') == request.userInfo.username &&
        object.spec.user.?uid.orValue('') == request.userInfo.?uid.orValue('') &&
        object.spec.user.?groups.orValue([]) == request.userInfo.?groups.orValue([]) &&
        object.spec.user.?extra.orValue({}) == request.userInfo.?extra.orValue({})
      reason: Forbidden
      messageExpression: "'spec.user must be you, ' + request.userInfo.username + ', as \"kubectl auth whoami\" shows it'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway-plan-user
spec:
  policyName: slipway-plan-user
  validationActions: [Deny]
---
# A dry run needs the right to create, which the operator has only in order to plan for others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway-operator-dry-run
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [slipway.dev], apiVersions: ["*"], resources: [workloadclusters, channels], operations: [CREATE]}
  validations:
    - expression: request.dryRun || request.userInfo.username != 'system:serviceaccount:slipway-system:slipway-operator'
      reason: Forbidden
      message: the operator may create records and channels only in a dry run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway-operator-dry-run
spec:
  policyName: slipway-operator-dry-run
  validationActions: [Deny]
