---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: rollouts.slipway.dev
spec:
  group: slipway.dev
  names:
    categories:
    - slipway
    kind: Rollout
    listKind: RolloutList
    plural: rollouts
    singular: rollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.stage
      name: Stage
      type: string
    - jsonPath: .status.counts.total
      name: Clusters
      type: integer
    - jsonPath: .status.counts.done
      name: Done
      type: integer
    - jsonPath: .status.counts.failed
      name: Failed
      type: integer
    - jsonPath: .status.counts.deferred
      name: Deferred
      type: integer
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
          Rollout moves a fleet to new versions, a stage at a time. It acts on the records in its own namespace, or, from
          slipway-system, on those in every namespace.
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
            description: Spec says which clusters move, and to what.
            properties:
              abort:
                description: Abort ends the rollout for good.
                enum:
                - Halt
                - Rollback
                - Supersede
                type: string
              approved:
                description: Approved names the stages that may begin, of those that
                  need approval.
                items:
                  type: string
                maxItems: 20
                type: array
                x-kubernetes-list-type: set
              approvedBy:
                additionalProperties:
                  type: string
                description: ApprovedBy names, by stage, the user who approved it.
                  The API server refuses any name but the writer's own.
                maxProperties: 20
                type: object
              channel:
                description: Channel is set by the Channel that made the rollout.
                  Leave it out of your files.
                properties:
                  catchUp:
                    description: CatchUp means that the versions have passed the channel's
                      stages before.
                    type: boolean
                  current:
                    description: Current holds the channel's last revision that succeeded.
                      A rollback goes there, and not to a revision that was superseded.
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
                  downgrade:
                    description: Downgrade is the channel's consent to a lower platform
                      version.
                    type: boolean
                  name:
                    description: Name is the channel's name.
                    type: string
                  tried:
                    description: Tried lists the latest versions of the platform and
                      the template that the channel has had. It may take a cluster
                      back from those.
                    items:
                      description: VersionedRef names one version of a ClusterTemplate
                        or a Platform. Only where a channel supplies a part may that
                        be left out.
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
                    maxItems: 40
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: channel cannot change
                  rule: self == oldSelf
              checks:
                description: Checks are the gates that each cluster must pass.
                items:
                  description: Check is a gate that each cluster of a rollout must
                    pass. Set one of object, http, job and prometheus.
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
                                a query. For Prometheus it is what comes before /api/v1.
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
                              description: Scheme is http by default. The API server
                                does not verify the Service's certificate.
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
                      description: Prometheus is a query whose result must be within
                        bounds throughout the soak.
                      properties:
                        compare:
                          description: Compare applies the bounds to the value's ratio
                            to, or difference from, that of the clusters that have
                            not moved yet.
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
                                a query. For Prometheus it is what comes before /api/v1.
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
                              description: Scheme is http by default. The API server
                                does not verify the Service's certificate.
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
                description: IncludeUnhealthy also moves clusters that are not ready
                  beforehand, as a rollout that carries their fix must.
                type: boolean
              maxFailures:
                description: MaxFailures is how many clusters may fail. After one
                  more, no further cluster starts.
                format: int32
                maximum: 1000000
                minimum: 0
                type: integer
              notify:
                description: Notify lists who is told of the rollout's events.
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
                      description: Teams is a workflow of Microsoft Teams that takes
                        webhook requests.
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
                      description: Webhook gets each event as JSON, signed with the
                        Secret's signingKey as Standard Webhooks says.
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
                default: RollbackStage
                description: OnFailure says what goes back when too many clusters
                  have failed.
                enum:
                - RollbackStage
                - RollbackAll
                - Halt
                type: string
              paused:
                description: Paused lets moves under way finish, and starts no more.
                type: boolean
              retries:
                description: Retries is raised to start again after the rollout was
                  rolled back or halted. "slipway rollout retry" does that.
                format: int32
                minimum: 0
                type: integer
              selector:
                description: Selector picks the records to move, once, at the start.
                  An empty selector picks all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
                x-kubernetes-validations:
                - message: selector cannot change; abort this rollout and start another
                  rule: self == oldSelf
              stages:
                description: |-
                  Stages run in order, and each takes clusters that no earlier one took. The default is one cluster, then 10%, then
                  the rest.
                items:
                  description: |-
                    Stage is a group of clusters that must prove a version before the next group gets it. A stage with neither
                    selector nor upTo takes all that are left.
                  properties:
                    approval:
                      description: Approval keeps the stage from beginning until spec.approved
                        names it.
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
                      - message: must be a count of at least 1, or a share from 1%
                          to 100%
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
                      - message: must be a count of at least 1, or a share from 1%
                          to 100%
                        rule: type(self) != int || (self >= 1 && self <= 1000000)
                  required:
                  - name
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: stages cannot change; abort this rollout and start another
                  rule: self == oldSelf
              timeout:
                description: Timeout is how long one cluster may take to be ready.
                  The default is 30m, or 2h when its machines are replaced.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 45m
                  rule: duration(self) >= duration('1s')
              to:
                description: To holds the versions to move to, and the values to set
                  over the records' own.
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
                - message: set at least one of platform, kubernetesVersion, template
                    and values
                  rule: has(self.platform) || has(self.kubernetesVersion) || has(self.template)
                    || has(self.values)
                - message: kubernetesVersion must be a full version, such as v1.34.3
                  rule: '!has(self.kubernetesVersion) || self.kubernetesVersion.matches(''^v?[0-9]+[.][0-9]+[.][0-9]+([-+][-+.0-9A-Za-z]+)?$'')'
                - message: to cannot change; abort this rollout and start another
                  rule: self == oldSelf
                - message: platform needs a name and a version
                  rule: '!has(self.platform) || has(self.platform.name) && has(self.platform.version)'
                - message: template needs a name and a version
                  rule: '!has(self.template) || has(self.template.name) && has(self.template.version)'
              windows:
                description: Windows are the times at which clusters may start. With
                  none, any time will do. Rollbacks ignore them.
                items:
                  description: Window is a recurring time at which clusters may start.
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
            required:
            - selector
            - to
            type: object
            x-kubernetes-validations:
            - message: stages cannot change; abort this rollout and start another
              rule: has(self.stages) == has(oldSelf.stages)
            - message: channel cannot change
              rule: has(self.channel) == has(oldSelf.channel)
            - message: a channel retries with a new rollout; run slipway channel retry
              rule: '!has(self.channel) || !has(self.retries)'
          status:
            default:
              observedGeneration: -1
            description: Status is a summary for people. The rollout's own state is
              kept in slipway-system.
            properties:
              clusters:
                description: Clusters lists up to 50 clusters that need attention
                  or are changing, failures first.
                items:
                  description: RolloutCluster is where one cluster stands in a rollout.
                  properties:
                    message:
                      description: Message says what it waits for, or why it failed.
                      type: string
                    name:
                      description: Name is the record's name.
                      type: string
                    namespace:
                      description: Namespace is the record's namespace.
                      type: string
                    stage:
                      description: Stage is the stage that the cluster belongs to.
                      type: string
                    state:
                      description: State is how far it has come.
                      type: string
                  required:
                  - name
                  - namespace
                  - state
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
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
              counts:
                description: Counts covers all of the rollout's clusters.
                properties:
                  deferred:
                    description: Deferred were offline, suspended, held or unhealthy
                      when their turn came.
                    format: int32
                    type: integer
                  done:
                    description: Done have proved the target, or had it already.
                    format: int32
                    type: integer
                  failed:
                    description: Failed did not reach the target, did not stay healthy,
                      or cannot go back.
                    format: int32
                    type: integer
                  moving:
                    description: Moving are on their way to the target, or back.
                    format: int32
                    type: integer
                  pending:
                    description: Pending have not started.
                    format: int32
                    type: integer
                  rolledBack:
                    description: RolledBack are ready at their former versions.
                    format: int32
                    type: integer
                  skipped:
                    description: Skipped were deleted, or given other versions by
                      someone else.
                    format: int32
                    type: integer
                  total:
                    description: Total is the number of clusters.
                    format: int32
                    type: integer
                  updated:
                    description: Updated were ready at the target, and their stage
                      has not passed.
                    format: int32
                    type: integer
                required:
                - deferred
                - done
                - failed
                - moving
                - pending
                - rolledBack
                - skipped
                - total
                - updated
                type: object
              events:
                description: Events are what has happened so far, as the rollout's
                  receivers are told.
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
              members:
                description: Members names up to 100 clusters of each stage. Those
                  that are pending or done are the first to be left out.
                items:
                  description: StageMembers names the clusters of one stage.
                  properties:
                    clusters:
                      additionalProperties:
                        items:
                          type: string
                        type: array
                      description: Clusters has them as NAMESPACE/NAME, by state.
                      type: object
                    stage:
                      description: Stage is the stage's name.
                      type: string
                  required:
                  - stage
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              message:
                description: Message says what the rollout waits for, or why it stopped.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              phase:
                description: Phase is what the rollout is doing, or how it ended.
                type: string
              readings:
                description: 'Readings has the latest outcome of each check on up
                  to 10 clusters: failures first, then those that moved last.'
                items:
                  description: CheckReading is what one check last found on one cluster.
                  properties:
                    check:
                      description: Check is the check's name.
                      type: string
                    cluster:
                      description: Cluster is the record's NAMESPACE/NAME.
                      type: string
                    message:
                      description: Message says why it has not passed.
                      type: string
                    outcome:
                      description: Outcome is Passed, Failed or Inconclusive.
                      type: string
                    value:
                      description: Value is the number that a Prometheus check held
                        against its bounds. Of several series, it is the worst.
                      type: string
                  required:
                  - check
                  - cluster
                  - outcome
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stage:
                description: Stage is the stage that the rollout has reached.
                type: string
              stages:
                description: Stages has the counts of each stage.
                items:
                  description: StageStatus is where one stage stands.
                  properties:
                    counts:
                      description: Counts covers the stage's clusters.
                      properties:
                        deferred:
                          description: Deferred were offline, suspended, held or unhealthy
                            when their turn came.
                          format: int32
                          type: integer
                        done:
                          description: Done have proved the target, or had it already.
                          format: int32
                          type: integer
                        failed:
                          description: Failed did not reach the target, did not stay
                            healthy, or cannot go back.
                          format: int32
                          type: integer
                        moving:
                          description: Moving are on their way to the target, or back.
                          format: int32
                          type: integer
                        pending:
                          description: Pending have not started.
                          format: int32
                          type: integer
                        rolledBack:
                          description: RolledBack are ready at their former versions.
                          format: int32
                          type: integer
                        skipped:
                          description: Skipped were deleted, or given other versions
                            by someone else.
                          format: int32
                          type: integer
                        total:
                          description: Total is the number of clusters.
                          format: int32
                          type: integer
                        updated:
                          description: Updated were ready at the target, and their
                            stage has not passed.
                          format: int32
                          type: integer
                      required:
                      - deferred
                      - done
                      - failed
                      - moving
                      - pending
                      - rolledBack
                      - skipped
                      - total
                      - updated
                      type: object
                    name:
                      description: Name is the stage's name.
                      type: string
                    passed:
                      description: Passed means that the rollout went on from this
                        stage.
                      type: boolean
                  required:
                  - counts
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters
          rule: self.metadata.name.size() <= 63
        - message: this rollout has succeeded, and its channel would move the clusters
            again; edit the channel instead
          rule: '!has(self.spec.channel) || !has(self.spec.abort) || has(oldSelf.spec.abort)
            && self.spec.abort == oldSelf.spec.abort || !has(oldSelf.status) || !has(oldSelf.status.phase)
            || oldSelf.status.phase != ''Succeeded'''
    served: true
    storage: true
    subresources:
      status: {}
