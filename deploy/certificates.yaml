# Written by hack/generate; do not edit.
---
apiVersion: v1
kind: Secret
metadata:
  name: kruise-webhook-certs
  namespace: "kruise-system"
