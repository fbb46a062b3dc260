apiVersion: v2
name: refit
description: OpenKruise's workloads for Kubernetes, with the same APIs and installed names
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.16.0-0"
keywords: [openkruise, cloneset, in-place-update]
