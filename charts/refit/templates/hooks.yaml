{{- $facts := include "refit.facts" . | fromJson }}
{{- $hook := dict "root" . "facts" $facts "namespace" $facts.namespace }}
{{- /* Rendered without a cluster, as by Argo CD, the chart cannot know what runs; the hooks then find out. */}}
{{- $isBlind := empty (lookup "v1" "ServiceAccount" "default" "default") }}
{{- if or $facts.takingOver $isBlind }}
  {{- $args := ternary (list "--ignore-unserved") list .Values.takeover.ignoreUnserved }}
  {{- range .Values.installation.roleListGroups }}
    {{- $args = append $args (printf "--readable-group=%s" .) }}
  {{- end }}
  {{- /* Argo CD also runs this one before a first installation, when Refit's namespace does not exist. */}}
  {{- $namespace := ternary .Release.Namespace $facts.namespace $isBlind }}
  {{- include "refit.hook" (merge (dict "step" "prepare-takeover" "event" "pre-upgrade" "args" $args "namespace" $namespace) $hook) }}
  {{- include "refit.hook" (merge (dict "step" "finish-takeover" "event" "post-upgrade") $hook) }}
{{- end }}
