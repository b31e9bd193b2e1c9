# A cluster's history takes these names as the API server's word. Only a restore may bring other users' names: the creation
# of an object that has its ID already, by someone who may write Slipway's state.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway-authors
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [slipway.dev], apiVersions: ["*"], resources: [workloadclusters, rollouts], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: has-authors
      expression: has(object.spec.holds) || has(object.spec.approvedBy)
  variables:
    - name: old
      expression: "oldObject != null ? oldObject.spec : dyn({})"
    - name: restoring
      expression: >-
        oldObject == null && 'slipway.dev/id' in object.metadata.?annotations.orValue({}) &&
        authorizer.group('').resource('configmaps').namespace('slipway-system').check('update').allowed()
  validations:
    - expression: >-
        object.spec.?holds.orValue([]).all(h, !has(h.by) || h.by == request.userInfo.username || h in variables.old.?holds.orValue([])) ||
        variables.restoring
      reason: Forbidden
      messageExpression: "'a new or changed hold may name only its own author; set by to ' + request.userInfo.username + ', or leave it out'"
    - expression: >-
        !has(object.spec.approvedBy) || object.spec.approvedBy.all(stage,
          object.spec.approvedBy[stage] == request.userInfo.username && stage in object.spec.?approved.orValue([]) ||
          has(variables.old.approvedBy) && stage in variables.old.approvedBy && variables.old.approvedBy[stage] == object.spec.approvedBy[stage]) ||
        variables.restoring
      reason: Forbidden
      messageExpression: "'spec.approvedBy may name only approved stages, and only you, ' + request.userInfo.username + ', for a new one'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway-authors
spec:
  policyName: slipway-authors
  validationActions: [Deny]
