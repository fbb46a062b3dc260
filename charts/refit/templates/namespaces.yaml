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
    {{- /* A cluster's default standard may forbid the host's network and the runtime's socket. */}}
    {{- if or $facts.gates.KruiseDaemon $.Values.manager.hostNetwork }}
    pod-security.kubernetes.io/enforce: privileged
    {{- end }}
  {{- end }}
  annotations: {{- include "refit.keep" $ | nindent 4 }}
  {{- /* The cluster's default node selector would keep the daemon from some nodes. */}}
  {{- if and (eq .namespace $facts.namespace) (include "refit.isOpenShift" $) }}
    openshift.io/node-selector: ""
  {{- end }}
{{- end }}
{{- end }}
