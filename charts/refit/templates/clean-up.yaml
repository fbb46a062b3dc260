{{- $facts := include "refit.facts" . | fromJson }}
{{- include "refit.hook" (dict "root" . "facts" $facts "namespace" $facts.namespace "step" "clean-up" "event" "post-delete") }}
