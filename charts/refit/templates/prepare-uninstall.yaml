{{- $facts := include "refit.facts" . | fromJson }}
{{- if $facts.gates.VolumeResize }}
  {{- include "refit.hook" (dict "root" . "facts" $facts "namespace" $facts.namespace "step" "prepare-uninstall" "event" "pre-delete") }}
{{- end }}
