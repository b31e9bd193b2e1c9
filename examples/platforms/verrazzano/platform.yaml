name: verrazzano
version: 1.0.0
description: Verrazzano and its Modules, on a cluster whose control plane provider installs their operators

values:
  version: v1.7.2
  profile: dev
  modules: {}

schema:
  type: object
  additionalProperties: false
  properties:
    version:
      type: string
      pattern: '^v?[0-9]+\.[0-9]+\.[0-9]+$'
      description: The version to upgrade to. A first install gets the version of the platform operator.
    profile:
      enum: [dev, prod, managed-cluster, none]
    modules:
      type: object
      description: Modules by name
      propertyNames: {pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
      additionalProperties:
        type: object
        additionalProperties: false
        required: [namespace]
        properties:
          namespace: {type: string, description: Where the module's chart goes}
          version: {type: string}
          values: {type: object}

samples:
  - values:
      modules:
        calico: {namespace: tigera-operator}
