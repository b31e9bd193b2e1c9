# For clusters whose provider runs the network.
releases:
  {{- include "base.releases" (dict "Values" .Values "after" list) | nindent 2 }}
