{{- $facts := include "refit.facts" . | fromJson }}
{{- $policy := .Values.manager.networkPolicy | default dict }}
{{- if $policy.enabled }}
  {{- if .Values.manager.hostNetwork }}
    {{- fail "manager.networkPolicy.enabled has no effect with manager.hostNetwork: use the nodes' firewall" }}
  {{- else if not $policy.webhookFrom }}
    {{- fail "manager.networkPolicy.webhookFrom must name the addresses that the API servers call from" }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kruise-controller-manager
  namespace: {{ $facts.namespace | quote }}
spec:
  podSelector:
    matchLabels:
      control-plane: controller-manager
      {{- include "refit.label" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: webhook-server}]
      from: {{- toYaml $policy.webhookFrom | nindent 8 }}
    - ports: [{port: metrics}]
      {{- with $policy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: health}]
{{- end }}
