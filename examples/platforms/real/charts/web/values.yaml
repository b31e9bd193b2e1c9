image: registry.sandbox.invalid/busybox:1
# Names of Secrets in the release's namespace.
imagePullSecrets: []
replicas: 2
greeting: Hello
# The page is the greeting, and the name of the node that answers.
command: echo "$GREETING, on $NODE" > /tmp/index.html && exec catatonit -- httpd -f -p 8080 -h /tmp
