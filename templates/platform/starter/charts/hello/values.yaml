greeting: ""
cluster: ""
