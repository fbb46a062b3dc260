{{- $facts := include "refit.facts" . | fromJson }}
{{- range list .Values.installation .Values.installation.daemonSet }}
{{- /* One that OpenKruise's chart made has no keep policy, so leaving it out would delete it. */}}
{{- $isInherited := and $facts.takingOver (include "refit.isOurs" (dict "root" $ "object" (lookup "v1" "Namespace" "" .namespace))) }}
{{- if or .createNamespace $isInherited }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .namespace | quote }}
  {{- if eq .namespace $facts.namespace }}
  labels:
    control-plane: openkruise
  {{- end }}
  annotations: {{- include "refit.keep" $ | nindent 4 }}
{{- end }}
{{- end }}
