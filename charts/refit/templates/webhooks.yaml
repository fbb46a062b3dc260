{{- $facts := include "refit.facts" . | fromJson }}
{{- /* The managers fill these in. With no webhooks key, applying them again undoes nothing. */}}
{{- range .Files.Get "generated/webhooks.yaml" | fromYamlArray }}
  {{- /* On AKS the admissions enforcer would add selectors, which the leader would remove again, without end. */}}
  {{- $_ := set .metadata "annotations" (merge (dict) $.Values.externalCerts.annotations (dict "admissions.enforcer/disabled" "true")) }}
---
{{ toYaml . }}
{{- end }}
