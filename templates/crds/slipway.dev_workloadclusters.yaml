---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: workloadclusters.slipway.dev
spec:
  group: slipway.dev
  names:
    categories:
    - slipway
    kind: WorkloadCluster
    listKind: WorkloadClusterList
    plural: workloadclusters
    shortNames:
    - wc
    singular: workloadcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.running.kubernetesVersion
      name: Kubernetes
      type: string
    - jsonPath: .status.running.platform.name
      name: Platform
      type: string
    - jsonPath: .status.running.platform.version
      name: Version
      type: string
    - jsonPath: .status.machines.ready
      name: Machines
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'WorkloadCluster is the record of one cluster: its machines,
          its platform and where it is registered.'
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
            description: Spec is what the cluster should be.
            properties:
              allow:
                description: Allow consents to things that are otherwise refused.
                items:
                  description: Consent names something that Slipway refuses unless
                    the record allows it.
                  enum:
                  - Adopt
                  - Downgrade
                  - EmptyBundle
                  - DeleteVolumes
                  - ReplaceCRDs
                  - SkipCleanup
                  type: string
                type: array
                x-kubernetes-list-type: set
              assigned:
                description: Assigned is written by rollouts, for a channel, and by
                  "slipway rollback". Leave it out of your files.
                properties:
                  channel:
                    description: |-
                      Channel is the namespace and name of the channel that the record followed when this was written. To then also holds
                      the versions that the record leaves out.
                    type: string
                  manual:
                    description: Manual is set by "slipway rollback".
                    properties:
                      from:
                        description: From holds the versions that it replaced, of
                          the kinds that it changed. Cancelling it brings them back.
                        properties:
                          kubernetesVersion:
                            description: KubernetesVersion is a version such as v1.34.3.
                            maxLength: 63
                            type: string
                          platform:
                            description: Platform is a platform's name and version.
                            properties:
                              name:
                                description: Name is the name that all versions share.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              version:
                                description: Version is a semantic version without
                                  a leading "v", such as 1.2.0.
                                maxLength: 63
                                pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                                type: string
                            type: object
                          template:
                            description: Template is a cluster template's name and
                              version.
                            properties:
                              name:
                                description: Name is the name that all versions share.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              version:
                                description: Version is a semantic version without
                                  a leading "v", such as 1.2.0.
                                maxLength: 63
                                pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                                type: string
                            type: object
                          values:
                            description: Values are platform values. Those of a channel
                              go under a record's own, and those of any other rollout
                              over them.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-validations:
                        - message: platform needs a name and a version
                          rule: '!has(self.platform) || has(self.platform.name) &&
                            has(self.platform.version)'
                        - message: template needs a name and a version
                          rule: '!has(self.template) || has(self.template.name) &&
                            has(self.template.version)'
                      time:
                        description: Time is when it last ran. A rollout that began
                          earlier leaves the cluster alone.
                        format: date-time
                        type: string
                    required:
                    - time
                    type: object
                  overrides:
                    description: |-
                      Overrides holds the spec's versions at the time of writing. One that the spec has left is dropped, so that
                      going back to it does not revive the assignment.
                    properties:
                      kubernetesVersion:
                        description: KubernetesVersion is a version such as v1.34.3.
                        maxLength: 63
                        type: string
                      platform:
                        description: Platform is a platform's name and version.
                        properties:
                          name:
                            description: Name is the name that all versions share.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          version:
                            description: Version is a semantic version without a leading
                              "v", such as 1.2.0.
                            maxLength: 63
                            pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                            type: string
                        type: object
                      template:
                        description: Template is a cluster template's name and version.
                        properties:
                          name:
                            description: Name is the name that all versions share.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          version:
                            description: Version is a semantic version without a leading
                              "v", such as 1.2.0.
                            maxLength: 63
                            pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                            type: string
                        type: object
                      values:
                        description: Values are platform values. Those of a channel
                          go under a record's own, and those of any other rollout
                          over them.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-validations:
                    - message: platform needs a name and a version
                      rule: '!has(self.platform) || has(self.platform.name) && has(self.platform.version)'
                    - message: template needs a name and a version
                      rule: '!has(self.template) || has(self.template.name) && has(self.template.version)'
                  platform:
                    description: Platform holds the settings of spec.platform that
                      "slipway rollback" has restored.
                    properties:
                      overrides:
                        description: Overrides is a digest of the platform's written
                          version and settings. To stands only while they are unchanged.
                        type: string
                      to:
                        description: To holds the settings to use.
                        properties:
                          bundle:
                            description: Bundle replaces spec.platform.bundle.
                            type: string
                          disable:
                            description: Disable replaces spec.platform.disable.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          enable:
                            description: Enable replaces spec.platform.enable.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          overrides:
                            additionalProperties:
                              description: Override is one cluster's change to one
                                release.
                              properties:
                                values:
                                  description: Values are merged over the bundle's
                                    values for the release.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                version:
                                  description: Version is an exact chart version.
                                  type: string
                              type: object
                            description: Overrides replaces spec.platform.overrides.
                            type: object
                          values:
                            description: Values replaces spec.platform.values.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    required:
                    - overrides
                    - to
                    type: object
                  rollback:
                    description: Rollback marks a move back, which needs no Downgrade
                      consent.
                    type: boolean
                  rollout:
                    description: Rollout is the namespace and name of the rollout
                      that last wrote this.
                    type: string
                  template:
                    description: Template holds the variables that "slipway rollback"
                      has restored.
                    properties:
                      overrides:
                        description: Overrides is a digest of the template's written
                          version and variables. Variables stands only while they
                          are unchanged.
                        type: string
                      variables:
                        additionalProperties:
                          type: string
                        description: Variables replaces spec.variables.
                        type: object
                    required:
                    - overrides
                    type: object
                  to:
                    description: To holds the versions to run.
                    properties:
                      kubernetesVersion:
                        description: KubernetesVersion is a version such as v1.34.3.
                        maxLength: 63
                        type: string
                      platform:
                        description: Platform is a platform's name and version.
                        properties:
                          name:
                            description: Name is the name that all versions share.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          version:
                            description: Version is a semantic version without a leading
                              "v", such as 1.2.0.
                            maxLength: 63
                            pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                            type: string
                        type: object
                      template:
                        description: Template is a cluster template's name and version.
                        properties:
                          name:
                            description: Name is the name that all versions share.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          version:
                            description: Version is a semantic version without a leading
                              "v", such as 1.2.0.
                            maxLength: 63
                            pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                            type: string
                        type: object
                      values:
                        description: Values are platform values. Those of a channel
                          go under a record's own, and those of any other rollout
                          over them.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-validations:
                    - message: kubernetesVersion must be a full version, such as v1.34.3
                      rule: '!has(self.kubernetesVersion) || self.kubernetesVersion.matches(''^v?[0-9]+[.][0-9]+[.][0-9]+([-+][-+.0-9A-Za-z]+)?$'')'
                    - message: platform needs a name and a version
                      rule: '!has(self.platform) || has(self.platform.name) && has(self.platform.version)'
                    - message: template needs a name and a version
                      rule: '!has(self.template) || has(self.template.name) && has(self.template.version)'
                required:
                - overrides
                - to
                type: object
                x-kubernetes-map-type: atomic
              channel:
                description: Channel supplies the versions that the record leaves
                  out, and shared values. A version that the record names is pinned.
                properties:
                  name:
                    description: Name is the channel's name.
                    maxLength: 50
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Namespace is left out for a channel in the record's
                      own namespace.
                    enum:
                    - slipway-system
                    type: string
                required:
                - name
                type: object
              controlPlane:
                description: ControlPlane sizes the control plane.
                properties:
                  replicas:
                    description: Replicas is the number of control plane machines.
                      The default is 1.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  variables:
                    additionalProperties:
                      type: string
                    description: Variables apply to the control plane only, over the
                      record's.
                    type: object
                type: object
              deletionPolicy:
                default: Protect
                description: DeletionPolicy says what deleting the record does to
                  the cluster.
                enum:
                - Protect
                - Delete
                - Orphan
                type: string
              existing:
                description: Existing names a cluster made elsewhere, whose platform
                  this record manages.
                properties:
                  adminCluster:
                    description: AdminCluster is the admin cluster itself. Only records
                      in slipway-system may set it.
                    type: boolean
                  agent:
                    description: Agent reaches the cluster through the agent that
                      "slipway join" prints, which dials the operator.
                    properties:
                      apiServer:
                        description: |-
                          APIServer is the host:port at which the cluster's nodes reach its API server. It is needed only if the cluster has neither
                          kube-proxy nor a control plane node that serves port 6443.
                        maxLength: 260
                        pattern: ^([-.0-9A-Za-z]+|\[[0-9A-Fa-f:]+\]):[0-9]+$
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                  cluster:
                    description: Cluster is a Cluster API Cluster in the record's
                      namespace.
                    properties:
                      name:
                        description: Name is the object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  kubeconfigSecret:
                    description: KubeconfigSecret holds a kubeconfig, by default under
                      the key "value". It may not run programs or name files.
                    properties:
                      key:
                        description: Key is the key to read. The field that holds
                          this reference gives the default.
                        type: string
                      name:
                        description: Name is the Secret's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of cluster, kubeconfigSecret, agent and
                    adminCluster
                  rule: '[has(self.cluster), has(self.kubeconfigSecret), has(self.agent),
                    has(self.adminCluster) && self.adminCluster].exists_one(x, x)'
              holds:
                description: Holds are the steps that neither Slipway nor Flux may
                  touch. They are written by "slipway hold"; leave them out of your
                  files.
                items:
                  description: Hold keeps one step as it is.
                  properties:
                    by:
                      description: By is the user who placed the hold. The API server
                        refuses any name but the writer's own.
                      type: string
                    reason:
                      description: Reason tells others why.
                      type: string
                    since:
                      description: Since is when the hold was placed.
                      format: date-time
                      type: string
                    step:
                      description: Step is the step's name in the bundle.
                      minLength: 1
                      type: string
                    until:
                      description: Until is when the hold ends by itself. Without
                        it, the hold lasts until it is lifted.
                      format: date-time
                      type: string
                  required:
                  - step
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - step
                x-kubernetes-list-type: map
              imagePullSecrets:
                description: ImagePullSecrets are copied from the record's namespace
                  into the cluster, and kept current.
                items:
                  description: PullSecret is an image pull secret to copy into the
                    cluster.
                  properties:
                    name:
                      description: Name is a Secret of type kubernetes.io/dockerconfigjson
                        in the record's namespace. The copies have the same name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespaces:
                      description: Namespaces get the copies. The default is every
                        namespace of the bundle. Slipway waits for one that something
                        else makes.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: set
                    serviceAccounts:
                      description: ServiceAccounts, in each of those namespaces, get
                        the secret added to their imagePullSecrets.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: set
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kubernetesVersion:
                description: KubernetesVersion is the version to run, such as v1.34.3.
                  Raise it one minor version at a time.
                maxLength: 63
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
                type: string
              nodePools:
                description: NodePools are the groups of workers. With none, the template's
                  workers stand as written.
                items:
                  description: NodePool is a group of like workers.
                  properties:
                    autoscaling:
                      description: Autoscaling leaves the number of machines to the
                        cluster autoscaler.
                      properties:
                        max:
                          description: Max is the most machines.
                          format: int32
                          maximum: 1000000
                          minimum: 1
                          type: integer
                        min:
                          description: Min is the fewest machines.
                          format: int32
                          maximum: 1000000
                          minimum: 0
                          type: integer
                      required:
                      - max
                      - min
                      type: object
                      x-kubernetes-validations:
                      - message: min must not exceed max
                        rule: self.min <= self.max
                    from:
                      description: From says which of the template's workers to copy,
                        when it has several kinds.
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are set on the pool's Nodes.
                      type: object
                    name:
                      description: Name is unique within the cluster.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    replicas:
                      description: Replicas is the number of machines. The default
                        is 1.
                      format: int32
                      maximum: 1000000
                      minimum: 0
                      type: integer
                    taints:
                      description: Taints are set on the pool's Nodes.
                      items:
                        description: Taint keeps pods that do not tolerate it off
                          a pool.
                        properties:
                          effect:
                            description: Effect is NoSchedule, PreferNoSchedule or
                              NoExecute.
                            enum:
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                          key:
                            description: Key is the taint's key.
                            minLength: 1
                            type: string
                          value:
                            description: Value is the taint's value.
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    variables:
                      additionalProperties:
                        type: string
                      description: Variables apply to this pool only, over the record's.
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set either replicas or autoscaling
                    rule: '!(has(self.replicas) && has(self.autoscaling))'
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              platform:
                description: Platform is the software to run on the cluster.
                properties:
                  adoptedVersion:
                    description: AdoptedVersion is the platform version that an adopted
                      cluster already runs. Migrations start from it.
                    type: string
                  bundle:
                    description: Bundle is the flavour to install. It may be left
                      out when the platform has one bundle, or a default.
                    type: string
                  delivery:
                    description: |-
                      Delivery says who installs the releases. Changing it switches the cluster in place. When it is left out, a cluster
                      keeps the delivery that it has, and a new one gets the platform's default, or else Direct.
                    enum:
                    - Flux
                    - Direct
                    type: string
                  disable:
                    description: Disable turns off steps. Their dependants stop waiting
                      for them.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  enable:
                    description: Enable turns on optional steps.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  name:
                    description: Name is the name that all versions share.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  overrides:
                    additionalProperties:
                      description: Override is one cluster's change to one release.
                      properties:
                        values:
                          description: Values are merged over the bundle's values
                            for the release.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: Version is an exact chart version.
                          type: string
                      type: object
                    description: Overrides change single releases on this cluster
                      only, by step name, if the platform allows it.
                    type: object
                  values:
                    description: Values are the bundle's .Values, checked against
                      the platform's schema.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: ValuesFrom reads more values from Secrets. A later
                      Secret wins over an earlier one, and values wins over all.
                    items:
                      description: ValuesSource is a place to read values from.
                      properties:
                        secretRef:
                          description: SecretRef is the Secret and its key, by default
                            values.yaml.
                          properties:
                            key:
                              description: Key is the key to read. The field that
                                holds this reference gives the default.
                              type: string
                            name:
                              description: Name is the Secret's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        targetPath:
                          description: TargetPath, such as database.password, takes
                            the key's content as one string. Without it the content
                            is a YAML map.
                          type: string
                      required:
                      - secretRef
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  version:
                    description: Version is a semantic version without a leading "v",
                      such as 1.2.0.
                    maxLength: 63
                    pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                    type: string
                type: object
              register:
                description: Register lists the systems to tell about the cluster
                  once its platform is ready.
                items:
                  description: Registration is a system that keeps its own list of
                    clusters.
                  enum:
                  - ClusterProfile
                  - ArgoCD
                  - Rancher
                  - Verrazzano
                  type: string
                type: array
                x-kubernetes-list-type: set
              sharedSecrets:
                description: |-
                  SharedSecrets lists the Secrets that the record names and that its author need not be able to read. Each is used
                  only while it has the label slipway.dev/shared=true.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              site:
                description: Site has the mirror, CA and proxy of the cluster's place.
                  It replaces all of its channel's.
                properties:
                  ca:
                    description: CA holds PEM certificates that Slipway, Flux and
                      the agent trust, for the mirror or for a proxy that ends TLS.
                    maxLength: 12000
                    type: string
                  imagesOnly:
                    description: ImagesOnly leaves charts to their own sources, for
                      a mirror that Slipway itself cannot reach.
                    type: boolean
                  mirror:
                    description: |-
                      Mirror is a registry and perhaps a path, such as registry.site.example/mirror. An image or a chart from HOST/PATH is taken
                      from MIRROR/HOST/PATH, which is where "slipway platform import" puts it. Its login comes from the record's imagePullSecrets.
                    maxLength: 200
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?(:[0-9]+)?(/[a-z0-9]+([-._][a-z0-9]+)*)*$
                    type: string
                  noProxy:
                    description: NoProxy lists the hosts, domains and CIDRs that they
                      reach directly, beside the cluster's own.
                    items:
                      maxLength: 253
                      pattern: ^[-.:/*0-9A-Za-z]+$
                      type: string
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: atomic
                  plainHTTP:
                    description: PlainHTTP takes charts from the mirror without TLS.
                    type: boolean
                  proxy:
                    description: Proxy is the URL of the proxy through which Flux
                      and the agent leave the site. It may hold no login.
                    maxLength: 200
                    pattern: ^https?://[^/@?#$ ]+/?$
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              suspend:
                description: Suspend stops Slipway from changing the cluster. Deleting
                  the record still works.
                type: boolean
              template:
                description: Template is the ClusterTemplate that makes the cluster.
                properties:
                  name:
                    description: Name is the name that all versions share.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  version:
                    description: Version is a semantic version without a leading "v",
                      such as 1.2.0.
                    maxLength: 63
                    pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                    type: string
                type: object
              variables:
                additionalProperties:
                  type: string
                description: Variables fill the template. They are strings, and are
                  never run as templates.
                type: object
              variablesFrom:
                description: VariablesFrom reads more variables from Secrets. A later
                  Secret wins over an earlier one, and variables wins over all.
                items:
                  description: VariablesSource is a place to read variables from.
                  properties:
                    secretRef:
                      description: SecretRef is a Secret whose every key is a variable.
                      properties:
                        name:
                          description: Name is the object's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - secretRef
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - message: set either template, to make a cluster, or existing, to manage
                one made elsewhere
              rule: has(self.template) != has(self.existing)
            - message: a record cannot change from template to existing; delete it
                with deletionPolicy Orphan and make a new one
              rule: has(self.template) || !has(oldSelf.template)
            - message: kubernetesVersion is required with template
              rule: '!has(self.template) || has(self.kubernetesVersion) || has(self.channel)'
            - fieldPath: .template.name
              message: is required
              reason: FieldValueRequired
              rule: '!has(self.template) || has(self.template.name)'
            - fieldPath: .template.version
              message: is required
              reason: FieldValueRequired
              rule: '!has(self.template) || has(self.template.version) || has(self.channel)'
            - fieldPath: .platform.name
              message: is required
              reason: FieldValueRequired
              rule: '!has(self.platform) || has(self.platform.name) || has(self.channel)
                && !has(self.platform.version)'
            - fieldPath: .platform.version
              message: is required
              reason: FieldValueRequired
              rule: '!has(self.platform) || has(self.platform.version) || has(self.channel)
                && !has(self.platform.name)'
            - message: Slipway does not manage the machines of an existing cluster;
                remove kubernetesVersion, controlPlane, nodePools, variables and variablesFrom
              rule: '!has(self.existing) || !(has(self.kubernetesVersion) || has(self.controlPlane)
                || has(self.nodePools) || has(self.variables) || has(self.variablesFrom))'
            - fieldPath: .register
              message: Argo CD dials a cluster itself, so it cannot reach one that
                has only an agent; remove ArgoCD
              rule: '!has(self.existing) || !has(self.existing.agent) || !has(self.register)
                || !(''ArgoCD'' in self.register)'
          status:
            default:
              observedGeneration: -1
            description: Status is what Slipway last saw. All of it can be derived
              again.
            properties:
              conditions:
                description: |-
                  Conditions are Ready, Reconciling, Stalled, InfrastructureReady, PlatformReady, Registered, Reachable,
                  Healthy, SecretsUpToDate and RancherSynced.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              delivery:
                description: Delivery is who installs the cluster's releases. During
                  a switch in either direction it is Flux.
                enum:
                - Flux
                - Direct
                type: string
              drift:
                description: Drift is the latest drift that a run found.
                properties:
                  corrected:
                    description: Corrected is false while some of the objects are
                      still changed.
                    type: boolean
                  message:
                    description: Message names the objects and their fields.
                    type: string
                  time:
                    description: Time is when it was found.
                    format: date-time
                    type: string
                required:
                - corrected
                - message
                - time
                type: object
              endpoint:
                description: Endpoint is the address of the cluster's API.
                type: string
              failure:
                description: Failure describes the runs that have failed since one
                  last succeeded.
                properties:
                  attempts:
                    description: Attempts is how many have failed.
                    format: int32
                    type: integer
                  generation:
                    description: Generation is that of the spec with which the last
                      one failed.
                    format: int64
                    type: integer
                  message:
                    description: Message is the last one's error.
                    type: string
                  since:
                    description: Since is when the first one did.
                    format: date-time
                    type: string
                required:
                - attempts
                - generation
                - message
                - since
                type: object
              graph:
                description: |-
                  Graph has a line for each of those steps: its name, its state, and the steps that it comes straight after. It is left out
                  above 32 KiB.
                maxLength: 32768
                type: string
              lastChecked:
                description: |-
                  LastChecked is when a run last compared the cluster with the record. A run that finds nothing new moves it only
                  once it is five minutes old.
                format: date-time
                type: string
              machines:
                description: Machines counts the cluster's machines.
                properties:
                  ready:
                    description: Ready is how many are ready.
                    format: int32
                    type: integer
                  total:
                    description: Total is how many there should be.
                    format: int32
                    type: integer
                required:
                - ready
                - total
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              running:
                description: Running holds the versions last seen ready, which trail
                  the spec during a change.
                properties:
                  kubernetesVersion:
                    description: KubernetesVersion is a version such as v1.34.3.
                    maxLength: 63
                    type: string
                  platform:
                    description: Platform is a platform's name and version.
                    properties:
                      name:
                        description: Name is the name that all versions share.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      version:
                        description: Version is a semantic version without a leading
                          "v", such as 1.2.0.
                        maxLength: 63
                        pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                        type: string
                    type: object
                  template:
                    description: Template is a cluster template's name and version.
                    properties:
                      name:
                        description: Name is the name that all versions share.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      version:
                        description: Version is a semantic version without a leading
                          "v", such as 1.2.0.
                        maxLength: 63
                        pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                        type: string
                    type: object
                  values:
                    description: Values are platform values. Those of a channel go
                      under a record's own, and those of any other rollout over them.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-validations:
                - message: platform needs a name and a version
                  rule: '!has(self.platform) || has(self.platform.name) && has(self.platform.version)'
                - message: template needs a name and a version
                  rule: '!has(self.template) || has(self.template.name) && has(self.template.version)'
              secrets:
                description: Secrets says which content of the record's Secrets the
                  cluster has.
                items:
                  description: SecretStatus says which content of a Secret a cluster
                    has. A revision is a digest that is keyed with the Secret's UID.
                  properties:
                    applied:
                      description: Applied is the revision with which a run last succeeded.
                      type: string
                    name:
                      description: Name is the Secret's.
                      type: string
                    pending:
                      description: Pending is a later revision that the cluster has
                        yet to take.
                      type: string
                    wasReady:
                      description: WasReady says that the cluster was ready when the
                        Secret changed, so that a failure may be the change's doing.
                      type: boolean
                  required:
                  - applied
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              steps:
                description: Steps counts the steps of the latest run.
                properties:
                  ready:
                    description: Ready is how many are ready.
                    format: int32
                    type: integer
                  total:
                    description: Total is how many there should be.
                    format: int32
                    type: integer
                required:
                - ready
                - total
                type: object
              unfinished:
                description: Unfinished lists up to 50 steps that are not ready, failures
                  first.
                items:
                  description: StepStatus is where one step stands.
                  properties:
                    failedPod:
                      description: |-
                        FailedPod is the NAMESPACE/NAME of the step's last pod whose container exited with an error. "slipway status --live"
                        shows the end of its log. It is left out for a step with secret input.
                      type: string
                    message:
                      description: Message says what the step waits for, or why it
                        failed.
                      type: string
                    name:
                      description: Name is the step's name. Slipway's own steps have
                        a colon in theirs, which a bundle's cannot.
                      type: string
                    state:
                      description: State is Pending, Running, Ready, Failed, Blocked,
                        Held or Skipped.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters, with no dots, because
            it becomes a label and part of host names
          rule: self.metadata.name.size() <= 63 && !self.metadata.name.contains('.')
        - message: a record can change from existing to template only if existing.cluster.name
            is the record's own name; otherwise delete it with deletionPolicy Orphan
            and make a new one
          rule: '!has(self.spec.template) || !has(oldSelf.spec.existing) || has(oldSelf.spec.existing.cluster)
            && oldSelf.spec.existing.cluster.name == self.metadata.name'
    served: true
    storage: true
    subresources:
      status: {}
