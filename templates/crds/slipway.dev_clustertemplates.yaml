---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: clustertemplates.slipway.dev
spec:
  group: slipway.dev
  names:
    categories:
    - slipway
    kind: ClusterTemplate
    listKind: ClusterTemplateList
    plural: clustertemplates
    singular: clustertemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.description
      name: Description
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterTemplate is one immutable version of the Cluster API objects
          that make a cluster.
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
            description: Spec is the template.
            properties:
              description:
                description: Description says in a line what the template makes.
                type: string
              name:
                description: Name is the name that all versions share.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              namespaces:
                description: Namespaces limits the template to records in these namespaces.
                  With none, any record may use it.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              variables:
                description: Variables lists every variable that the template takes,
                  for people and for forms.
                items:
                  description: Variable describes one variable of a template.
                  properties:
                    default:
                      description: Default is its value when a record gives none.
                      type: string
                    description:
                      description: Description says what it sets.
                      type: string
                    name:
                      description: Name is the variable's name.
                      type: string
                    required:
                      description: Required means that a record must give it.
                      type: boolean
                    secret:
                      description: Secret means that it belongs in variablesFrom.
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              version:
                description: Version is a semantic version without a leading "v",
                  such as 1.2.0.
                maxLength: 63
                pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                type: string
            required:
            - name
            - version
            type: object
            x-kubernetes-validations:
            - message: a published template cannot change; publish a new version
              rule: self == oldSelf
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be spec.name, a hyphen and spec.version
          rule: self.metadata.name == self.spec.name + '-' + self.spec.version
    served: true
    storage: true
    subresources: {}
