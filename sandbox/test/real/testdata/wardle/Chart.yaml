apiVersion: v2
name: wardle
version: 1.0.0
description: Kubernetes' sample aggregated API server, with an etcd of its own
