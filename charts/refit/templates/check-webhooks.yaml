{{- $facts := include "refit.facts" . | fromJson }}
{{- /* Ready managers do not show that the API server can reach them. */}}
{{- if and .Values.helmHooks.checkWebhooks .Values.manager.replicas }}
  {{- include "refit.hook" (dict "root" . "facts" $facts "namespace" $facts.namespace "within" $facts.namespace "step" "check-webhooks" "event" "post-install") }}
{{- end }}
