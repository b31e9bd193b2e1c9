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
              compressed:
                description: Compressed is the text in gzip and base64, for a large
                  template.
                type: string
              description:
                description: Description says in a line what the template makes.
                type: string
              fixed:
                additionalProperties:
                  type: string
                description: Fixed holds variables that no record can change. A value
                  may use ${CLUSTER_NAME}, ${NAMESPACE} and ${KUBERNETES_VERSION}.
                type: object
              format:
                description: Format is the language of the text. The default is Clusterctl.
                enum:
                - Clusterctl
                - Go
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
              outside:
                description: Outside lists the objects that the template may make
                  outside the record's namespace.
                items:
                  description: OutsideObject allows objects that are cluster-scoped,
                    or in another namespace than the record.
                  properties:
                    kind:
                      description: Kind is the objects' kind.
                      minLength: 1
                      type: string
                    name:
                      description: Name limits their names. It may use *, ${CLUSTER_NAME}
                        and ${NAMESPACE}. The default is any name.
                      type: string
                    namespace:
                      description: Namespace is the one that the template gives them.
                        Leave it out for a cluster-scoped kind.
                      type: string
                  required:
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              patches:
                description: Patches change the rendered objects, in order.
                items:
                  description: TemplatePatch is one change to a template's objects.
                    Its texts and names take ${VARIABLES}, whatever the template's
                    format.
                  properties:
                    add:
                      description: Add holds more objects, in YAML.
                      type: string
                    drop:
                      description: Drop removes the objects.
                      type: boolean
                    json:
                      description: JSON is a list of JSON Patch operations, in YAML.
                        "add" makes the missing parts of its path.
                      type: string
                    merge:
                      description: Merge is a JSON merge patch, in YAML. It replaces
                        lists whole, and null removes a field.
                      type: string
                    rename:
                      description: Rename is the object's new name. References to
                        it follow.
                      type: string
                    target:
                      description: Target chooses the objects to change.
                      properties:
                        kind:
                          description: Kind is the objects' kind.
                          minLength: 1
                          type: string
                        name:
                          description: Name is the name that the template or an earlier
                            patch gives, where * matches anything. The default is
                            any name.
                          type: string
                      required:
                      - kind
                      type: object
                    when:
                      description: When names a variable. The patch is left out while
                        that is empty or "false".
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of merge, json, rename, drop and add
                    rule: '[has(self.merge), has(self.json), has(self.rename), has(self.drop)
                      && self.drop, has(self.add)].exists_one(x, x)'
                  - message: every patch but add needs a target
                    rule: has(self.target) != has(self.add)
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
              perVersion:
                additionalProperties:
                  additionalProperties:
                    type: string
                  type: object
                description: |-
                  PerVersion holds variables that go with a Kubernetes version, such as a machine image. A key is a version, v1.34.3,
                  or a minor version, v1.34. A record's own value wins.
                type: object
              text:
                description: Text is the template itself, as its author wrote it.
                type: string
              variables:
                description: Variables lists every variable that the template takes,
                  for people and for forms.
                items:
                  description: Variable describes one variable of a template.
                  properties:
                    addsFields:
                      description: |-
                        AddsFields lets a record's value add fields, where a clusterctl template has the variable on a line of its own. Those
                        can be commands that run as root on the machines.
                      type: boolean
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
              workers:
                description: Workers lists the kinds of worker that a node pool can
                  name in "from". The first is the default.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - message: a published template cannot change; publish a new version
              rule: self == oldSelf
            - message: set either text or compressed
              rule: has(self.text) != has(self.compressed)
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
