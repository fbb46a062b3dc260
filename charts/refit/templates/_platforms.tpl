{{/* Not empty on OpenShift. */}}
{{- define "refit.isOpenShift" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
true
{{- end -}}
{{- end -}}

{{/* The rules that allow the use of this security context constraint of OpenShift, as JSON. */}}
{{- define "refit.sccRules" -}}
{{- list (dict "apiGroups" (list "security.openshift.io") "resources" (list "securitycontextconstraints") "resourceNames" (list .) "verbs" (list "use")) | toJson -}}
{{- end -}}

{{/* The rules for constraints that the managers and the Jobs need, as JSON. Everybody may use restricted-v2. */}}
{{- define "refit.managerSccRules" -}}
{{- if and .Values.manager.hostNetwork (include "refit.isOpenShift" .) -}}
{{ include "refit.sccRules" "hostnetwork-v2" }}
{{- else -}}
[]
{{- end -}}
{{- end -}}

{{/* The given node selector, narrowed to Linux, as JSON. */}}
{{- define "refit.nodeSelector" -}}
{{- merge (dict) (. | default dict) (dict "kubernetes.io/os" "linux") | toJson -}}
{{- end -}}

{{/* The given affinity, with Fargate left out of each term, as JSON. Fargate starts no pod of a DaemonSet. */}}
{{- define "refit.daemonAffinity" -}}
{{- $affinity := deepCopy (. | default dict) -}}
{{- $field := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $nodeAffinity := $affinity.nodeAffinity | default dict -}}
{{- $terms := (get $nodeAffinity $field | default dict).nodeSelectorTerms | default (list (dict)) -}}
{{- range $terms -}}
  {{- $notFargate := dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate") -}}
  {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $notFargate | uniq) -}}
{{- end -}}
{{- set $affinity "nodeAffinity" (set $nodeAffinity $field (dict "nodeSelectorTerms" $terms)) | toJson -}}
{{- end -}}

{{/*
The port of the managers' webhooks. The control plane of private GKE reaches pods only at the kubelet's port, but on
the host's network and on EKS's Fargate the kubelet holds that port. Managers that run, OpenKruise's too, keep their
port, since firewalls and network policies may name it.
*/}}
{{- define "refit.webhookPort" -}}
{{- $kubelets := 10250 -}}
{{- $isEks := .Capabilities.APIVersions.Has "vpcresources.k8s.aws/v1beta1" -}}
{{- $port := ternary 9876 $kubelets $isEks -}}
{{- $live := lookup "apps/v1" "Deployment" .Values.installation.namespace "kruise-controller-manager" -}}
{{- range dig "spec" "template" "spec" "containers" list $live -}}
  {{- range .ports -}}
    {{- if eq (.name | default "") "webhook-server" -}}
      {{- $port = int .containerPort -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.manager.hostNetwork (eq $port $kubelets) -}}
  {{- $port = 9876 -}}
{{- end -}}
{{- (.Values.manager.webhook | default dict).port | default $port | int -}}
{{- end -}}
