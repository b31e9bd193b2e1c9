# Each environment renames this to its own.
apiVersion: v1
kind: Namespace
metadata: {name: environment}
