{{- $facts := include "refit.facts" . | fromJson }}
{{- /*
What only OpenKruise's managers need stays as it is through the first step of a takeover. The hook
finish-takeover then deletes the configurations, and the second step the roles.
*/}}
{{- if and $facts.takingOver .Release.IsUpgrade }}
{{- include "refit.checkTakeover" . }}
{{- range list
  (list "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "kruise-mutating-webhook-configuration")
  (list "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "kruise-validating-webhook-configuration")
  (list "rbac.authorization.k8s.io/v1" "ClusterRole" "kruise-certs-role")
  (list "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "kruise-certs-rolebinding") }}
  {{- with lookup (index . 0) (index . 1) "" (index . 2) }}
---
metadata:
  name: {{ .metadata.name }}
  annotations: {{ omit (.metadata.annotations | default dict) "meta.helm.sh/release-name" "meta.helm.sh/release-namespace" | toJson }}
{{ omit . "metadata" | toYaml }}
  {{- end }}
{{- end }}
{{- end }}
