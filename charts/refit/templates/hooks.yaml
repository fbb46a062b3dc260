{{- $facts := include "refit.facts" . | fromJson }}
{{- $hook := dict "root" . "facts" $facts "namespace" $facts.namespace }}
{{- /* Rendered without a cluster, as by Argo CD, the chart cannot know what runs; the hooks then find out. */}}
{{- if or $facts.takingOver $facts.isBlind }}
  {{- $args := ternary (list "--ignore-unserved") list .Values.takeover.ignoreUnserved }}
  {{- range $facts.roleListGroups }}
    {{- $args = append $args (printf "--readable-group=%s" .) }}
  {{- end }}
  {{- range $name, $spec := (include "refit.once" (dict "root" . "name" "refit.crds") | fromJson).specs }}
    {{- if and (last $spec.versions).storage (eq (last $spec.versions).name "v1beta1") }}
      {{- $args = append $args (printf "--stored-as-beta=%s" $name) }}
    {{- end }}
  {{- end }}
  {{- /* Argo CD also runs this one before a first installation, when Refit's namespace does not exist. */}}
  {{- $namespace := ternary .Release.Namespace $facts.namespace $facts.isBlind }}
  {{- include "refit.hook" (merge (dict "step" "prepare-takeover" "event" "pre-upgrade" "args" $args "namespace" $namespace) $hook) }}
  {{- /* A rollback to the revision of the takeover brings OpenKruise's configurations back. */}}
  {{- include "refit.hook" (merge (dict "step" "finish-takeover" "event" "post-upgrade,post-rollback") $hook) }}
{{- end }}
