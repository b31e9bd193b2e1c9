# The operator reads a record's Secrets with its own rights, so the record's author must be able to read them too.
# A policy cannot look up a Secret's labels. The record therefore lists the Secrets that it takes as shared in
# spec.sharedSecrets, and Slipway checks their label each time it reads them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway-record-secrets
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [slipway.dev], apiVersions: ["*"], resources: [workloadclusters], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: author-may-not-read-every-secret
      expression: "!authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()"
  variables:
    - name: secrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace)
    # Pointing a record at another cluster sends its Secrets there, so all of its references then count as new.
    - name: oldSpec
      expression: >-
        oldObject != null && oldObject.spec.?existing.orValue({}) == object.spec.?existing.orValue({}) ? oldObject.spec : dyn({})
    # A reference includes its whole entry, because another key, target path or namespace exposes something else.
    - name: references
      expression: >-
        [object.spec, variables.oldSpec].map(spec, (
          spec.?variablesFrom.orValue([]).map(e, {'field': dyn('spec.variablesFrom'), 'secret': dyn(e.secretRef.name), 'entry': dyn(e)}) +
          spec.?platform.?valuesFrom.orValue([]).map(e, {'field': dyn('spec.platform.valuesFrom'), 'secret': dyn(e.secretRef.name), 'entry': dyn(e)}) +
          spec.?imagePullSecrets.orValue([]).map(e, {'field': dyn('spec.imagePullSecrets'), 'secret': dyn(e.name), 'entry': dyn(e)}) +
          [?spec.?existing.?kubeconfigSecret].map(e, {'field': dyn('spec.existing.kubeconfigSecret'), 'secret': dyn(e.name), 'entry': dyn(e)}) +
          [?spec.?existing.?cluster].map(e, {'field': dyn('spec.existing.cluster'), 'secret': dyn(string(e.name) + '-kubeconfig'), 'entry': dyn(e)})
        ).filter(r, !(r.secret in spec.?sharedSecrets.orValue([]))) +
          [?spec.?existing.?agent].map(e, {'field': dyn('spec.existing.agent'), 'secret': dyn(string(object.metadata.name) + '-slipway-agent'), 'entry': dyn(e)}))
    - name: added
      expression: variables.references[0].filter(r, !(r in variables.references[1]))
    - name: refusals
      expression: >-
        variables.added.map(r, string(r.field) + ' uses Secret ' + request.namespace + '/' + string(r.secret) + ', which ' +
        request.userInfo.username + ' may not read; ask for the right to get it or, if an administrator has labelled it ' +
        'slipway.dev/shared=true, list it in spec.sharedSecrets')
  # The API server's cost limit allows two authorization checks in one expression, so a loop cannot make them.
  validations:
    - expression: size(variables.added) <= 0 || variables.secrets.name(variables.added[0].secret).check('get').allowed()
      messageExpression: variables.refusals[?0].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 1 || variables.secrets.name(variables.added[1].secret).check('get').allowed()
      messageExpression: variables.refusals[?1].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 2 || variables.secrets.name(variables.added[2].secret).check('get').allowed()
      messageExpression: variables.refusals[?2].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 3 || variables.secrets.name(variables.added[3].secret).check('get').allowed()
      messageExpression: variables.refusals[?3].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 4 || variables.secrets.name(variables.added[4].secret).check('get').allowed()
      messageExpression: variables.refusals[?4].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 5 || variables.secrets.name(variables.added[5].secret).check('get').allowed()
      messageExpression: variables.refusals[?5].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 6 || variables.secrets.name(variables.added[6].secret).check('get').allowed()
      messageExpression: variables.refusals[?6].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 7 || variables.secrets.name(variables.added[7].secret).check('get').allowed()
      messageExpression: variables.refusals[?7].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 8 || variables.secrets.name(variables.added[8].secret).check('get').allowed()
      messageExpression: variables.refusals[?8].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 9 || variables.secrets.name(variables.added[9].secret).check('get').allowed()
      messageExpression: variables.refusals[?9].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 10 || variables.secrets.name(variables.added[10].secret).check('get').allowed()
      messageExpression: variables.refusals[?10].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 11 || variables.secrets.name(variables.added[11].secret).check('get').allowed()
      messageExpression: variables.refusals[?11].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 12 || variables.secrets.name(variables.added[12].secret).check('get').allowed()
      messageExpression: variables.refusals[?12].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 13 || variables.secrets.name(variables.added[13].secret).check('get').allowed()
      messageExpression: variables.refusals[?13].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 14 || variables.secrets.name(variables.added[14].secret).check('get').allowed()
      messageExpression: variables.refusals[?14].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 15 || variables.secrets.name(variables.added[15].secret).check('get').allowed()
      messageExpression: variables.refusals[?15].orValue('')
      reason: Forbidden
    - expression: size(variables.added) <= 16
      message: one edit may add at most 16 references to Secrets, unless they are shared or you may read every Secret in the namespace; add the rest in another edit
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway-record-secrets
spec:
  policyName: slipway-record-secrets
  validationActions: [Deny]
---
# A check that passes or fails tells its author something about the object that it reads.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway-rollout-secrets
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [slipway.dev], apiVersions: ["*"], resources: [rollouts, channels], operations: [CREATE, UPDATE]}
  variables:
    - name: checks
      expression: "[object, oldObject].map(o, o == null ? [] : o.spec.?checks.orValue(o.spec.?strategy.?checks.orValue([])))"
    - name: added
      expression: >-
        variables.checks[0].filter(c,
          has(c.object) && c.object.kind.lowerAscii() == 'secret' && c.object.apiVersion.indexOf('/') <= 0 && !(c in variables.checks[1]))
  validations:
    - expression: size(variables.added) == 0 || authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      reason: Forbidden
      messageExpression: >-
        'spec.checks: check ' + string(variables.added[0].name) + ' reads a Secret in each cluster, and ' + request.userInfo.username +
        ' may not read the kubeconfigs of those clusters; check another object, or ask for the right to get Secrets in ' + request.namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway-rollout-secrets
spec:
  policyName: slipway-rollout-secrets
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway-share-secret
spec:
  matchConstraints:
    objectSelector:
      matchLabels: {slipway.dev/shared: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}
  validations:
    # The selector matches the old or the new Secret, so one that was not shared before is being shared now.
    - expression: >-
        (oldObject != null && oldObject.metadata.?labels['slipway.dev/shared'].orValue('') == 'true') ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(object.metadata.name).check('get').allowed()
      reason: Forbidden
      message: the label slipway.dev/shared lets any record in the namespace use this Secret, so only someone who may read the Secret may set it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway-share-secret
spec:
  policyName: slipway-share-secret
  validationActions: [Deny]
