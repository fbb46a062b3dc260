{{- $facts := include "refit.facts" . | fromJson }}
{{- /* The managers fill these in. With no webhooks key, applying them again undoes nothing. */}}
{{- range .Files.Get "generated/webhooks.yaml" | fromYamlArray }}
  {{- if $.Values.externalCerts.annotations }}
    {{- $_ := set .metadata "annotations" $.Values.externalCerts.annotations }}
  {{- end }}
---
{{ toYaml . }}
{{- end }}
