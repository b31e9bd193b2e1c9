apiVersion: v2
name: slipway
description: Slipway's operator, with its CRDs, admission policies and roles
type: application
version: 0.1.0
appVersion: v0.1.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
