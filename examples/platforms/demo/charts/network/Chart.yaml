apiVersion: v2
name: demo-network
version: 1.0.0
description: Stands in for a network plugin on the sandbox
