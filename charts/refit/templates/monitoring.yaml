{{- $facts := include "refit.facts" . | fromJson }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
{{- /* The Service's name becomes the job label, on which the alerts and the dashboard select. */}}
{{- range $name, $plane := dict "refit-manager" "controller-manager" "refit-daemon" "daemon" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $facts.namespace | quote }}
  labels: {{- include "refit.label" $ | nindent 4 }}
spec:
  clusterIP: None
  selector:
    control-plane: {{ $plane }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: refit
  namespace: {{ $facts.namespace | quote }}
  labels: {{ toJson $monitoring.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "refit.label" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitoring.serviceMonitor.interval }}
      # A workload's series carry the workload's namespace.
      honorLabels: true
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: refit
  namespace: {{ $facts.namespace | quote }}
  labels: {{ toJson $monitoring.alerts.labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: refit-dashboard
  namespace: {{ $facts.namespace | quote }}
  labels: {{ toJson $monitoring.dashboard.labels }}
data:
  refit.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
