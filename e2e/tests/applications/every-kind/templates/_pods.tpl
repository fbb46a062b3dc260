{{/* The selector and template of a workload on the simulated nodes, as entries of a flow mapping. */}}
{{- define "pods" -}}
selector: {matchLabels: {app: {{ . }}}}, template: {metadata: {labels: {app: {{ . }}}}, spec: {nodeSelector: {refit.dev/simulated: "true"}, containers: [{name: app, image: "localhost:5000/app:1"}]}}
{{- end -}}
