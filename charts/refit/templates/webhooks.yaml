{{- $facts := include "refit.facts" . | fromJson }}
{{- /* The managers fill these in. With no webhooks key, applying them again undoes nothing. */}}
{{- $configurations := .Files.Get "generated/webhooks.yaml" | fromYamlArray }}
{{- /* The mutating one had another name. That one must stay until the leader has filled its successor, and then emptied it. */}}
{{- $former := mergeOverwrite (deepCopy (first $configurations)) (dict "metadata" (dict "name" "refit-mutating-webhook-configuration")) }}
{{- if or $facts.isBlind (and .Release.IsUpgrade (lookup $former.apiVersion $former.kind "" $former.metadata.name).webhooks) }}
  {{- $configurations = append $configurations $former }}
{{- end }}
{{- range $configurations }}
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
