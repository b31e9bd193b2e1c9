# A rule in the CRD could not see the annotation with which Cluster API's topology controller tries a change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: localmachinetemplates.infrastructure.sandbox.slipway.dev
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.sandbox.slipway.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [localmachinetemplates]
  validations:
    - expression: >-
        object.spec.template.spec == oldObject.spec.template.spec ||
        request.dryRun && has(object.metadata.annotations) && 'topology.cluster.x-k8s.io/dry-run' in object.metadata.annotations
      message: spec.template.spec is immutable; create a new LocalMachineTemplate instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: localmachinetemplates.infrastructure.sandbox.slipway.dev
spec:
  policyName: localmachinetemplates.infrastructure.sandbox.slipway.dev
  validationActions: [Deny]
