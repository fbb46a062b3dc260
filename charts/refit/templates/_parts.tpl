{{/* The takeover hooks tell Refit's pods from OpenKruise's by this label. */}}
{{- define "refit.label" -}}
app.kubernetes.io/name: refit
{{- end -}}

{{/* Annotations that stop Helm, Argo CD and Flux from deleting an object. */}}
{{- define "refit.keep" -}}
{{ .Files.Get "generated/keep.yaml" | fromYaml | toYaml }}
{{- end -}}

{{/* Not empty if .object, as looked up, belongs to the release. */}}
{{- define "refit.isOurs" -}}
{{- $owner := dig "metadata" "annotations" dict .object -}}
{{- $release := .root.Release -}}
{{- if and (eq (get $owner "meta.helm.sh/release-name") $release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $release.Namespace) -}}
true
{{- end -}}
{{- end -}}

{{/*
Not empty if .crd, as looked up, serves .version, or did until an uninstall. That leaves a list of the versions, or
"true" for all.
*/}}
{{- define "refit.wasServed" -}}
{{- $served := dig "metadata" "annotations" "refit.dev/uninstalled" "" .crd | splitList "," -}}
{{- range dig "spec" "versions" list .crd -}}
  {{- if .served -}}
    {{- $served = append $served .name -}}
  {{- end -}}
{{- end -}}
{{- if or (has .version $served) (has "true" $served) -}}
true
{{- end -}}
{{- end -}}

{{/*
A container's security context, with the fields of .overrides. It names no user: the image has one, and OpenShift
refuses any but its own choice.
*/}}
{{- define "refit.securityContext" -}}
{{- $context := dict "runAsNonRoot" true "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- if semverCompare ">=1.19.0-0" .root.Capabilities.KubeVersion.Version -}}
  {{- $_ := set $context "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- end -}}
{{- range .overrides -}}
  {{- range $field, $value := . -}}
    {{- $_ := set $context $field $value -}}
  {{- end -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}

{{/* The first of the API versions in .versions that the server has, or nothing. */}}
{{- define "refit.apiVersion" -}}
{{- $found := list -}}
{{- range .versions -}}
  {{- if $.root.Capabilities.APIVersions.Has . -}}
    {{- $found = append $found . -}}
  {{- end -}}
{{- end -}}
{{- first $found | default "" -}}
{{- end -}}

{{/* The rules of .role in generated/rights.yaml that the gates need, as JSON. */}}
{{- define "refit.rules" -}}
{{- $rules := list -}}
{{- range get (.root.Files.Get "generated/rights.yaml" | fromYaml) .role -}}
  {{- $isNeeded := empty .gates -}}
  {{- range .gates -}}
    {{- $isNeeded = or $isNeeded (get $.gates .) -}}
  {{- end -}}
  {{- if $isNeeded -}}
    {{- $rules = append $rules .rule -}}
  {{- end -}}
{{- end -}}
{{- uniq $rules | toJson -}}
{{- end -}}

{{/* A role and its binding to .account; cluster-wide unless .within names a namespace. */}}
{{- define "refit.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .within) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}-role
  {{- include "refit.roleMetadata" . }}
rules:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}-rolebinding
  {{- include "refit.roleMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}-role
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ .accountNamespace | quote }}
{{- end -}}

{{- define "refit.roleMetadata" -}}
  {{- with .within }}
  namespace: {{ quote . }}
  {{- end }}
  {{- with .owner }}
  ownerReferences: [{{ toJson . }}]
  {{- end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* A Job that runs the manager's subcommand .step at the Helm event .event, with rights that end with it. */}}
{{- define "refit.hook" -}}
{{- $values := .root.Values -}}
{{- $name := printf "refit-%s" .step -}}
{{- $annotations := dict "helm.sh/hook" .event "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{- $rules := include "refit.rules" (dict "root" .root "role" .step "gates" .facts.gates) | fromJsonArray }}
{{- $rules = concat $rules (include "refit.managerSccRules" .root | fromJsonArray) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .namespace | quote }}
  annotations: {{- toYaml $annotations | nindent 4 }}
{{- include "refit.role" (dict "name" $name "rules" $rules "account" $name "accountNamespace" .namespace "within" .within "annotations" $annotations) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .namespace | quote }}
  annotations:
    {{- toYaml (omit $annotations "helm.sh/hook-weight") | nindent 4 }}
    {{- /* The check before a takeover may pass with a warning, and its Job is then deleted. */}}
    helm.sh/hook-output-log-policy: hook-failed{{ if eq .step "prepare-takeover" }},hook-succeeded{{ end }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ toJson $values.imagePullSecrets }}
      nodeSelector: {{ include "refit.nodeSelector" $values.manager.nodeSelector }}
      tolerations: {{ toJson $values.manager.tolerations }}
      affinity:
        nodeAffinity: {{ toJson $values.manager.nodeAffinity }}
      hostNetwork: {{ $values.manager.hostNetwork }}
      containers:
        - name: hook
          image: {{ .facts.hookImage | quote }}
          imagePullPolicy: {{ $values.manager.image.pullPolicy }}
          command: [/manager]
          args: {{ concat (list (printf "--feature-gates=%s" .facts.featureGates) .step) (.args | default list) | toJson }}
          env:
            - name: POD_NAMESPACE
              value: {{ .facts.namespace | quote }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $values.manager.resources }}
          securityContext: {{- include "refit.securityContext" (dict "root" .root "overrides" (list $values.manager.securityContext)) | nindent 12 }}
{{- end -}}
