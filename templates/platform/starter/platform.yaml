name: starter
version: 0.1.0 # Raise this for each change, since a published version cannot change.
description: What every cluster gets
kubernetes: ">= 1.30"

# Where releases take their charts from, apart from those under charts/. After adding one, run "slipway platform lock".
# sources:
#   - {name: jetstack, url: "oci://quay.io/jetstack/charts"}

# The defaults of .Values, which a channel or a record may override.
values:
  greeting: Hello

schema:
  type: object
  additionalProperties: false
  properties:
    greeting: {type: string}

# Made-up clusters, for "slipway platform lint", "diff" and "test".
samples:
  - values: {greeting: Hello from a sample}
