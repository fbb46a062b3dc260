{{- $facts := include "refit.facts" . | fromJson }}
{{- $hook := dict "root" . "facts" $facts "namespace" $facts.namespace }}
{{- if $facts.gates.VolumeResize }}
  {{- include "refit.hook" (merge (dict "step" "prepare-uninstall" "event" "pre-delete") $hook) }}
{{- end }}
{{- include "refit.hook" (merge (dict "step" "clean-up" "event" "post-delete") $hook) }}
