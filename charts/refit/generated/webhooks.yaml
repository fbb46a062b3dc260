# Written by hack/generate; do not edit.
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata:
    name: kruise-mutating-webhook-configuration-refit
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata:
    name: refit-validating-webhook-configuration
