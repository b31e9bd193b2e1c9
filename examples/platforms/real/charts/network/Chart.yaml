apiVersion: v2
name: real-network
version: 1.0.0
description: A routed pod network for the sandbox's real machines
