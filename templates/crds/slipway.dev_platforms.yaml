---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: platforms.slipway.dev
spec:
  group: slipway.dev
  names:
    categories:
    - slipway
    kind: Platform
    listKind: PlatformList
    plural: platforms
    singular: platform
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.bundles
      name: Bundles
      type: string
    - jsonPath: .spec.kubernetes
      name: Kubernetes
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Platform is one immutable version of a set of software for workload
          clusters.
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
            description: Spec is the platform.
            properties:
              archive:
                description: Archive holds the platform's files, its locked chart
                  versions and Flux's manifests, in gzip and base64.
                type: string
              bundles:
                description: Bundles names the platform's flavours.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              defaultBundle:
                description: DefaultBundle is the bundle of a record that names none.
                type: string
              description:
                description: Description says in a line what the platform installs.
                type: string
              kubernetes:
                description: Kubernetes is the range of Kubernetes versions that the
                  platform runs on.
                type: string
              name:
                description: Name is the name that all versions share.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              namespaces:
                description: Namespaces limits the platform to records in these namespaces.
                  With none, any record may use it.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              steps:
                description: Steps lists the steps that the bundles had for the platform's
                  samples. Other values may give others.
                items:
                  description: PlatformStep is a step that a record can turn on or
                    off.
                  properties:
                    bundle:
                      description: Bundle is the bundle that has it.
                      type: string
                    name:
                      description: Name is the step's name.
                      type: string
                    optional:
                      description: Optional means that it is off unless the record
                        enables it.
                      type: boolean
                  required:
                  - bundle
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              upgradeFrom:
                description: UpgradeFrom is the range of the platform's versions that
                  may move straight to this one.
                type: string
              version:
                description: Version is a semantic version without a leading "v",
                  such as 1.2.0.
                maxLength: 63
                pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                type: string
            required:
            - archive
            - bundles
            type: object
            x-kubernetes-validations:
            - message: a published platform cannot change; publish a new version
              rule: self == oldSelf
            - fieldPath: .name
              message: is required
              reason: FieldValueRequired
              rule: has(self.name)
            - fieldPath: .version
              message: is required
              reason: FieldValueRequired
              rule: has(self.version)
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be spec.name, a hyphen and spec.version
          rule: self.metadata.name == self.spec.name + '-' + self.spec.version
    served: true
    storage: true
    subresources: {}
