image: example.com/demo/app:1.0.0
replicas: 1
# Names of Secrets in the release's namespace.
imagePullSecrets: []
# The ConfigMap's content. A change restarts the pods.
data: {}
