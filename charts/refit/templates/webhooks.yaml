{{- $facts := include "refit.facts" . | fromJson }}
{{- /* The managers fill these in. With no webhooks key, applying them again undoes nothing. */}}
{{- range .Files.Get "generated/webhooks.yaml" | fromYamlArray }}
  {{- if $.Values.externalCerts.annotations }}
    {{- $_ := set .metadata "annotations" $.Values.externalCerts.annotations }}
  {{- end }}
---
{{ toYaml . }}
{{- end }}

{{- /* OpenKruise's stay as they are until the hook finish-takeover deletes them. */}}
{{- range $phase := ternary (list "Mutating" "Validating") list (and $facts.takingOver .Release.IsUpgrade) }}
  {{- $kind := printf "%sWebhookConfiguration" $phase }}
  {{- with lookup "admissionregistration.k8s.io/v1" $kind "" (printf "kruise-%s-webhook-configuration" (lower $phase)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .metadata.name }}
  annotations: {{ omit (.metadata.annotations | default dict) "meta.helm.sh/release-name" "meta.helm.sh/release-namespace" | toJson }}
webhooks: {{ .webhooks | default list | toJson }}
  {{- end }}
{{- end }}
