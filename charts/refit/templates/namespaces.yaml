{{- $facts := include "refit.facts" . | fromJson }}
{{- if .Values.installation.createNamespace }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $facts.namespace | quote }}
  labels:
    control-plane: openkruise
  annotations: {{- include "refit.keep" . | nindent 4 }}
{{- end }}
{{- if .Values.installation.daemonSet.createNamespace }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.installation.daemonSet.namespace | quote }}
  annotations: {{- include "refit.keep" . | nindent 4 }}
{{- end }}
