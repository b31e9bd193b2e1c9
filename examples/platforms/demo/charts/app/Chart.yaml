apiVersion: v2
name: demo-app
version: 1.0.0
description: A Deployment with its ConfigMap and ServiceAccount, all named after the release
