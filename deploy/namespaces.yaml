# Written by hack/generate; do not edit.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "kruise-system"
  labels:
    control-plane: openkruise
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
---
apiVersion: v1
kind: Namespace
metadata:
  name: "kruise-daemon-config"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
