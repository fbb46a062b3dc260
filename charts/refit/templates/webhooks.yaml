{{- $facts := include "refit.facts" . | fromJson }}
{{- /* The managers fill these in. With no webhooks key, applying them again undoes nothing. */}}
{{- range .Files.Get "generated/webhooks.yaml" | fromYamlArray }}
  {{- /* On AKS the admissions enforcer would add selectors, which the leader would remove again, without end. */}}
  {{- $_ := set .metadata "annotations" (merge (dict) $.Values.externalCerts.annotations (dict "admissions.enforcer/disabled" "true")) }}
---
{{ toYaml . }}
{{- end }}
{{- /* These refuse the deletion of labelled objects with no manager. Older servers rely on the webhook alone. */}}
{{- if and $facts.gates.ResourcesDeletionProtection (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
  {{- range .Files.Get "generated/protection.yaml" | fromYamlArray }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
