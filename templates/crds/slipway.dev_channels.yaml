---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: channels.slipway.dev
spec:
  group: slipway.dev
  names:
    categories:
    - slipway
    kind: Channel
    listKind: ChannelList
    plural: channels
    singular: channel
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.current.versions.platform.version
      name: Platform
      type: string
    - jsonPath: .status.current.versions.kubernetesVersion
      name: Kubernetes
      type: string
    - jsonPath: .status.clusters.total
      name: Clusters
      type: integer
    - jsonPath: .status.clusters.ready
      name: Current
      type: integer
    - jsonPath: .status.rollout
      name: Rollout
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Channel holds the versions and values that its clusters should run, and makes a Rollout for each change. It serves the
          records in its own namespace that name it, or, from slipway-system, those in any namespace.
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
            description: Spec says what the clusters should run, and how a change
              reaches them.
            properties:
              allow:
                description: Allow consents to what is otherwise refused. Downgrade
                  lets the channel go to a lower platform version.
                items:
                  enum:
                  - Downgrade
                  type: string
                type: array
                x-kubernetes-list-type: set
              approved:
                description: Approved is the revision that may be taken, if follows.approval
                  is set. "slipway channel approve" sets it.
                maxLength: 63
                type: string
              follows:
                description: Follows takes the versions and values of another channel.
                  This channel's platform.values are merged over those.
                properties:
                  after:
                    description: After is how long the other channel's clusters must
                      have run a revision with no failure.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 48h
                      rule: duration(self) >= duration('0s')
                  approval:
                    description: Approval also waits until spec.approved names the
                      revision.
                    type: boolean
                  channel:
                    description: Channel is the other channel's name.
                    maxLength: 50
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace is left out for a channel in the same namespace.
                    enum:
                    - slipway-system
                    type: string
                required:
                - after
                - channel
                type: object
              kubernetesVersion:
                description: KubernetesVersion is the version to run, such as v1.34.3.
                maxLength: 63
                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
                type: string
              kubernetesVia:
                description: KubernetesVia lists one version of each minor on the
                  way to kubernetesVersion. Each gets a rollout of its own.
                items:
                  maxLength: 63
                  pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
                  type: string
                maxItems: 20
                type: array
                x-kubernetes-list-type: set
              paused:
                description: Paused pauses the rollout under way, and starts no other.
                type: boolean
              platform:
                description: Platform is the platform's version, and the values that
                  the clusters share.
                properties:
                  name:
                    description: Name is the name that all versions share.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  values:
                    description: Values are merged over the platform's defaults. A
                      record's own values and valuesFrom win over them.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  version:
                    description: Version is a semantic version without a leading "v",
                      such as 1.2.0.
                    maxLength: 63
                    pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$
                    type: string
                type: object
              retries:
                description: Retries is raised to try again after a rollout has failed.
                  "slipway channel retry" does that.
                format: int32
                minimum: 0
                type: integer
              site:
                description: |-
                  Site is for the clusters that have none of their own. A change to it is rolled out, as one to the values is. A channel that
                  follows this one does not take it.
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
              strategy:
                description: Strategy is given to each rollout.
                properties:
                  checks:
                    description: Checks are the gates that each cluster must pass.
                    items:
                      description: Check is a gate that each cluster of a rollout
                        must pass. Set one of object, http, job and prometheus.
                      properties:
                        expression:
                          description: |-
                            Expression is CEL that must be true. "self" is the object, or the answer's status, headers, body and json. With
                            http, the default is a status from 200 to 299.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        http:
                          description: HTTP is a GET request to a Service in the cluster,
                            through its API server.
                          properties:
                            service:
                              description: Service is where the request goes.
                              properties:
                                name:
                                  description: Name is the Service's name.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  description: Namespace is the Service's namespace.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                path:
                                  description: Path begins with a slash, and may have
                                    a query. For Prometheus it is what comes before
                                    /api/v1.
                                  maxLength: 1024
                                  type: string
                                port:
                                  description: Port is the Service's port. The default
                                    is its first.
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                                scheme:
                                  description: Scheme is http by default. The API
                                    server does not verify the Service's certificate.
                                  enum:
                                  - http
                                  - https
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                          required:
                          - service
                          type: object
                        job:
                          description: Job names one of the platform's tests. It runs
                            once for each move, when the cluster is ready.
                          properties:
                            name:
                              description: Name is the object's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        name:
                          description: Name tells the check apart in messages.
                          maxLength: 63
                          minLength: 1
                          type: string
                        object:
                          description: Object is read in the cluster. The check fails
                            while it is absent.
                          properties:
                            apiVersion:
                              description: APIVersion is the object's group and version,
                                such as apps/v1.
                              minLength: 1
                              type: string
                            kind:
                              description: Kind is the object's kind.
                              minLength: 1
                              type: string
                            name:
                              description: Name is the object's name.
                              minLength: 1
                              type: string
                            namespace:
                              description: Namespace is left out for a cluster-scoped
                                object.
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        prometheus:
                          description: Prometheus is a query whose result must be
                            within bounds throughout the soak.
                          properties:
                            compare:
                              description: Compare applies the bounds to the value's
                                ratio to, or difference from, that of the clusters
                                that have not moved yet.
                              enum:
                              - Ratio
                              - Difference
                              type: string
                            max:
                              description: Max is the highest value that passes.
                              type: number
                            min:
                              description: Min is the lowest value that passes.
                              type: number
                            query:
                              description: Query is PromQL. ${cluster} and ${namespace}
                                stand for the record's, and ${elapsed} for the length
                                of its soak so far.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            secretRef:
                              description: SecretRef names a Secret of type slipway.dev/endpoint,
                                with the url of a central server and its login.
                              properties:
                                name:
                                  description: Name is the object's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            service:
                              description: Service is the Prometheus in each cluster.
                              properties:
                                name:
                                  description: Name is the Service's name.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  description: Namespace is the Service's namespace.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                path:
                                  description: Path begins with a slash, and may have
                                    a query. For Prometheus it is what comes before
                                    /api/v1.
                                  maxLength: 1024
                                  type: string
                                port:
                                  description: Port is the Service's port. The default
                                    is its first.
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                                scheme:
                                  description: Scheme is http by default. The API
                                    server does not verify the Service's certificate.
                                  enum:
                                  - http
                                  - https
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                            url:
                              description: URL is a central server that needs no login.
                              maxLength: 1024
                              type: string
                          required:
                          - query
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of service, url and secretRef
                            rule: '[has(self.service), has(self.url), has(self.secretRef)].exists_one(x,
                              x)'
                          - message: set min, max or both
                            rule: has(self.min) || has(self.max)
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of object, http, job and prometheus
                        rule: '[has(self.object), has(self.http), has(self.job), has(self.prometheus)].exists_one(x,
                          x)'
                    maxItems: 20
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  includeUnhealthy:
                    description: IncludeUnhealthy also moves clusters that are not
                      ready beforehand, as a revision that carries their fix must.
                    type: boolean
                  maxFailures:
                    description: MaxFailures is how many clusters may fail in one
                      rollout.
                    format: int32
                    maximum: 1000000
                    minimum: 0
                    type: integer
                  notify:
                    description: Notify lists who is told of the rollouts, and of
                      clusters that fail or recover.
                    items:
                      description: Receiver is one place that notifications go to.
                      properties:
                        slack:
                          description: Slack is an incoming webhook of Slack.
                          properties:
                            secretRef:
                              description: SecretRef names a Secret of type slipway.dev/endpoint
                                in the same namespace, with the key url.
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
                        teams:
                          description: Teams is a workflow of Microsoft Teams that
                            takes webhook requests.
                          properties:
                            secretRef:
                              description: SecretRef names a Secret of type slipway.dev/endpoint
                                in the same namespace, with the key url.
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
                        webhook:
                          description: Webhook gets each event as JSON, signed with
                            the Secret's signingKey as Standard Webhooks says.
                          properties:
                            secretRef:
                              description: SecretRef names a Secret of type slipway.dev/endpoint
                                in the same namespace, with the key url.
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
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of slack, teams and webhook
                        rule: '[has(self.slack), has(self.teams), has(self.webhook)].exists_one(x,
                          x)'
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                  onFailure:
                    description: OnFailure says what goes back when too many clusters
                      have failed. The default is RollbackStage.
                    enum:
                    - RollbackStage
                    - RollbackAll
                    - Halt
                    type: string
                  stages:
                    description: Stages run in order. The default is one cluster,
                      then 10%, then the rest.
                    items:
                      description: |-
                        Stage is a group of clusters that must prove a version before the next group gets it. A stage with neither
                        selector nor upTo takes all that are left.
                      properties:
                        approval:
                          description: Approval keeps the stage from beginning until
                            spec.approved names it.
                          type: boolean
                        maxConcurrent:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            MaxConcurrent is how many clusters may be changing at once: a count, or a share of the rollout's clusters, rounded
                            down but at least 1. The default is 10%.
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a count of at least 1, or a share from
                              1% to 100%
                            rule: type(self) != int || (self >= 1 && self <= 1000000)
                        name:
                          description: Name is unique within the rollout.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        selector:
                          description: Selector limits the stage to records with these
                            labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        soak:
                          description: Soak is how long each cluster must stay healthy
                            at the new version.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 30m
                            rule: duration(self) >= duration('0s')
                        upTo:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            UpTo is how many of the rollout's clusters this stage and the earlier ones cover together: a count, or a share
                            such as 50%, rounded up.
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a count of at least 1, or a share from
                              1% to 100%
                            rule: type(self) != int || (self >= 1 && self <= 1000000)
                      required:
                      - name
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                  timeout:
                    description: Timeout is how long one cluster may take to be ready.
                      The default is 30m, or 2h when its machines are replaced.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 45m
                      rule: duration(self) >= duration('1s')
                  windows:
                    description: Windows are the times at which clusters may start.
                      With none, any time will do.
                    items:
                      description: Window is a recurring time at which clusters may
                        start.
                      properties:
                        cron:
                          description: Cron says when the window opens, in five fields,
                            such as "0 22 * * 1-4".
                          maxLength: 200
                          type: string
                        duration:
                          description: Duration is how long it stays open.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration of at least 1s, such as 6h
                            rule: duration(self) >= duration('1s')
                        timeZone:
                          description: TimeZone is an IANA name such as Europe/Berlin.
                            The default is UTC.
                          maxLength: 63
                          type: string
                      required:
                      - cron
                      - duration
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              template:
                description: Template is the version for the records that name this
                  template.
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
            type: object
            x-kubernetes-validations:
            - message: 'set either follows, or versions of the channel''s own: platform,
                kubernetesVersion or template'
              rule: has(self.follows) != (has(self.platform) && has(self.platform.version)
                || has(self.kubernetesVersion) || has(self.template))
            - message: platform needs a name and a version, unless the channel follows
                another
              rule: '!has(self.platform) || has(self.platform.name) == has(self.platform.version)
                && (has(self.platform.name) || has(self.follows))'
            - message: template needs a name and a version
              rule: '!has(self.template) || has(self.template.name) && has(self.template.version)'
            - message: site needs a platform
              rule: '!has(self.site) || has(self.platform) || has(self.follows)'
          status:
            default:
              observedGeneration: -1
            description: Status is a summary. The channel's own state is kept in slipway-system.
            properties:
              clusters:
                description: Clusters counts the records that name the channel, and
                  those that are ready at the current revision.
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
              conditions:
                description: Conditions are Ready, Reconciling and Stalled. Their
                  reason is the phase.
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
              current:
                description: Current is the last revision that succeeded. A new cluster
                  gets it.
                properties:
                  kubernetesVia:
                    description: KubernetesVia holds a version of each earlier minor
                      that the channel knows, for clusters that are far behind.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  name:
                    description: Name is a digest of Versions.
                    type: string
                  versions:
                    description: Versions holds the versions and the values.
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
                required:
                - name
                - versions
                type: object
              differing:
                description: Differing lists up to 50 clusters that do not have all
                  of the current revision, and why.
                items:
                  description: DifferingCluster is a cluster that does not have all
                    of its channel's current revision.
                  properties:
                    message:
                      description: Message says what it has, and why.
                      type: string
                    name:
                      description: Name is the record's name.
                      type: string
                    namespace:
                      description: Namespace is the record's namespace.
                      type: string
                  required:
                  - message
                  - name
                  - namespace
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              events:
                description: Events are the latest that the channel's receivers are
                  told of. Each rollout has its own.
                items:
                  description: FleetEvent is something that has happened to a rollout
                    or a channel.
                  properties:
                    message:
                      description: Message describes it. It may quote a cluster.
                      type: string
                    sequence:
                      description: Sequence counts the object's events from 1.
                      format: int64
                      type: integer
                    stage:
                      description: Stage is the stage that it is about, if any.
                      type: string
                    time:
                      description: Time is when it happened.
                      format: date-time
                      type: string
                    type:
                      description: Type says what happened.
                      type: string
                  required:
                  - message
                  - sequence
                  - time
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              healthySince:
                description: HealthySince is since when clusters have run the current
                  revision with no failure.
                format: date-time
                type: string
              message:
                description: Message says what the channel waits for, or why it stopped.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              offered:
                description: Offered is the revision of the followed channel that
                  this one has yet to take.
                properties:
                  kubernetesVia:
                    description: KubernetesVia holds a version of each earlier minor
                      that the channel knows, for clusters that are far behind.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  name:
                    description: Name is a digest of Versions.
                    type: string
                  versions:
                    description: Versions holds the versions and the values.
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
                required:
                - name
                - versions
                type: object
              phase:
                description: Phase is that of the rollout under way, or of the last
                  one if it failed. It is Succeeded when nothing is left to do.
                type: string
              rollout:
                description: Rollout names the rollout under way.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 50 characters, with no dots, because
            it begins the names of its rollouts
          rule: self.metadata.name.size() <= 50 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
