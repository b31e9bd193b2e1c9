---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: planrequests.slipway.dev
spec:
  group: slipway.dev
  names:
    kind: PlanRequest
    listKind: PlanRequestList
    plural: planrequests
    singular: planrequest
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PlanRequest is how "slipway plan" asks the operator to plan for a user who lacks the rights. It changes nothing, and the
          operator deletes it soon after it has answered. Its name is random, and only those who know it should be able to read it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is the request.
            properties:
              input:
                description: Input holds the objects to plan, as JSON in gzip and
                  base64. It has no Secret.
                type: string
              user:
                description: User is the request's creator. An admission policy refuses
                  any other.
                properties:
                  extra:
                    additionalProperties:
                      description: ExtraValue masks the value so protobuf can generate
                      items:
                        type: string
                      type: array
                    description: extra is any additional information provided by the
                      authenticator.
                    type: object
                  groups:
                    description: groups is the names of groups this user is a part
                      of.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  uid:
                    description: |-
                      uid is a unique value that identifies this user across time. If this user is
                      deleted and another user by the same name is added, they will have
                      different UIDs.
                    type: string
                  username:
                    description: username is the name that uniquely identifies this
                      user among all active users.
                    type: string
                type: object
            required:
            - input
            - user
            type: object
          status:
            description: Status is the answer.
            properties:
              accepted:
                description: Accepted says that an operator has seen the request.
                type: boolean
              output:
                description: Output holds the plan, as JSON in gzip and base64.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a request cannot change
          rule: self.spec == oldSelf.spec
    served: true
    storage: true
    subresources:
      status: {}
