{{/* What the template .name returns for .root. It runs once, because its lookups are slow. */}}
{{- define "refit.once" -}}
{{- if not (hasKey .root .name) -}}
  {{- $_ := set .root .name (include .name .root) -}}
{{- end -}}
{{- get .root .name -}}
{{- end -}}

{{/*
Returns as JSON what the chart finds in the cluster. `gates` and `groups` are settings that OpenKruise had without any value
naming them. A takeover works them out, and the ConfigMap refit-carried-over keeps them for later upgrades.
*/}}
{{- define "refit.found" -}}
{{- $configuration := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "kruise-mutating-webhook-configuration" -}}
{{- $kept := dig "data" dict (lookup "v1" "ConfigMap" .Values.installation.namespace "refit-carried-over") -}}
{{- $gates := get $kept "featureGates" -}}
{{- $groups := get $kept "roleListGroups" -}}
{{- if $configuration -}}
  {{- $gates = include "refit.carriedGates" (dict "root" . "configuration" $configuration) -}}
  {{- if not .Values.installation.roleListGroups -}}
    {{- $groups = include "refit.carriedGroups" . -}}
  {{- end -}}
{{- end -}}
{{- dict
  "takingOver" (not (empty $configuration))
  "isBlind" (empty (lookup "v1" "ServiceAccount" "default" "default"))
  "gates" $gates
  "groups" (splitList "," $groups | compact)
  | toJson -}}
{{- end -}}

{{/* The objects of the v1alpha1 kind .kind in .group, as a JSON list. */}}
{{- define "refit.objects" -}}
{{- $version := printf "%s/v1alpha1" .group -}}
{{- if .root.Capabilities.APIVersions.Has (printf "%s/%s" $version .kind) -}}
  {{- dig "items" list (lookup $version .kind "" "") | toJson -}}
{{- else -}}
  []
{{- end -}}
{{- end -}}

{{/* The settings of gates that the running managers have or need, and that the values do not name. */}}
{{- define "refit.carriedGates" -}}
{{- $values := .root.Values -}}
{{- $known := concat (keys (.root.Files.Get "generated/gates.yaml" | fromYaml).gates) (list "AllAlpha" "AllBeta") -}}
{{- $carried := dict -}}
{{- /* OpenKruise has no gate for EphemeralJob. Before 1.9, only its users have the CRD, which they applied by hand. */ -}}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "ephemeraljobs.apps.kruise.io" -}}
{{- $isByHand := and $crd $values.crds.managed (not (include "refit.isOurs" (dict "root" .root "object" $crd))) -}}
{{- if or $isByHand (include "refit.objects" (dict "root" .root "group" "apps.kruise.io" "kind" "EphemeralJob") | fromJsonArray) -}}
  {{- $_ := set $carried "EphemeralJobController" "true" -}}
{{- end -}}
{{- $deployment := lookup "apps/v1" "Deployment" $values.installation.namespace "kruise-controller-manager" -}}
{{- range dig "spec" "template" "spec" "containers" list $deployment -}}
  {{- range .args -}}
    {{- range ternary (regexFindAll "\\w+=\\w+" (trimPrefix "--feature-gates=" . | nospace) -1) list (hasPrefix "--feature-gates=" .) -}}
      {{- $setting := splitList "=" . -}}
      {{- if has (first $setting) $known -}}
        {{- $_ := set $carried (first $setting) (last $setting) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- /* Before 1.7, AllAlpha did not include this gate. OpenKruise fills the annotation if it issues its own certificates. */ -}}
{{- $hasAllAlpha := or (hasKey $carried "AllAlpha") (contains "AllAlpha" $values.featureGates) -}}
{{- if and $hasAllAlpha (dig "metadata" "annotations" "template" "" .configuration) -}}
  {{- $_ := set $carried "EnableExternalCerts" "false" -}}
{{- end -}}
{{- $settings := list -}}
{{- range $name, $state := $carried -}}
  {{- if not (or (regexMatch (printf "(^|,)%s=" $name) (nospace $values.featureGates)) (hasKey ($values.gates | default dict) $name)) -}}
    {{- $settings = append $settings (printf "%s=%s" $name $state) -}}
  {{- end -}}
{{- end -}}
{{- join "," $settings -}}
{{- end -}}

{{/* OpenKruise's managers may read every API group by default. These are the other projects' groups that they needed. */}}
{{- define "refit.carriedGroups" -}}
{{- $versions := list -}}
{{- $members := dict -}}
{{- range $kind, $group := dict "WorkloadSpread" "apps.kruise.io" "PersistentPodState" "apps.kruise.io" "PodUnavailableBudget" "policy.kruise.io" -}}
  {{- range $policy := include "refit.objects" (dict "root" $ "group" $group "kind" $kind) | fromJsonArray -}}
    {{- $versions = append $versions (dig "spec" "targetRef" "apiVersion" "" $policy) -}}
    {{- /* A budget with a selector counts the replicas of the workloads behind its pods. */ -}}
    {{- if dig "spec" "selector" nil $policy -}}
      {{- $namespace := $policy.metadata.namespace -}}
      {{- if not (hasKey $members $namespace) -}}
        {{- $_ := set $members $namespace (concat (dig "items" list (lookup "v1" "Pod" $namespace "")) (dig "items" list (lookup "apps/v1" "ReplicaSet" $namespace ""))) -}}
      {{- end -}}
      {{- range $member := get $members $namespace -}}
        {{- $labels := dig "spec" "template" "metadata" "labels" (dig "metadata" "labels" dict $member) $member -}}
        {{- $isSelected := true -}}
        {{- range $key, $value := dig "spec" "selector" "matchLabels" dict $policy -}}
          {{- $isSelected = and $isSelected (eq (get $labels $key) $value) -}}
        {{- end -}}
        {{- range ternary (dig "metadata" "ownerReferences" list $member) list $isSelected -}}
          {{- if and .controller (not (has .apiVersion $versions)) -}}
            {{- $versions = append $versions .apiVersion -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $groups := list -}}
{{- range $versions -}}
  {{- $groups = append $groups (regexFind "^[a-z0-9.-]+/" . | trimSuffix "/") -}}
{{- end -}}
{{- without $groups "" "apps" "batch" "apps.kruise.io" | uniq | sortAlpha | join "," -}}
{{- end -}}

{{/*
Returns as JSON the `specs` of the CRDs by name, and whether some kind `staysAtAlpha` although Refit stores it as v1beta1.

A CRD from OpenKruise gets Refit's schemas, but keeps its versions and its way of converting them until crds.upgradeVersions is
set. OpenKruise's managers cannot convert to other versions, and a rollback could remove neither a stored version nor, by a
server-side apply, a conversion webhook.
*/}}
{{- define "refit.crds" -}}
{{- $facts := include "refit.facts" . | fromJson -}}
{{- $specs := dict -}}
{{- $staysAtAlpha := false -}}
{{- range $path, $_ := .Files.Glob (ternary "generated/crds/*.json" "none" .Values.crds.managed) -}}
  {{- $crd := $.Files.Get $path | fromJson -}}
  {{- $spec := $crd.spec -}}
  {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name -}}
  {{- with dig "conversion" "webhook" "clientConfig" "service" nil $spec -}}
    {{- $_ := set . "namespace" $facts.namespace -}}
  {{- end -}}
  {{- if gt (len $spec.versions) 1 -}}
    {{- $alpha := first $spec.versions -}}
    {{- $beta := last $spec.versions -}}
    {{- if not $beta.served -}}
      {{- $isServed := $.Values.crds.serveAllVersions -}}
      {{- if not (kindIs "bool" $isServed) -}}
        {{- $isServed = not (empty (include "refit.wasServed" (dict "crd" $live "version" $beta.name))) -}}
      {{- end -}}
      {{- $_ := set $beta "served" $isServed -}}
    {{- end -}}
    {{- $hasOnlyAlpha := false -}}
    {{- if $live -}}
      {{- $hasOnlyAlpha = and (eq (len $live.spec.versions) 1) (eq (first $live.spec.versions).name $alpha.name) -}}
    {{- else if $beta.storage -}}
      {{- /* Argo CD allows no lookup, but passes the cluster's kinds. */ -}}
      {{- $kinds := $.Capabilities.APIVersions -}}
      {{- $name := printf "%s/%%s/%s" $spec.group $spec.names.kind -}}
      {{- $hasOnlyAlpha = and ($kinds.Has (printf $name $alpha.name)) (not ($kinds.Has (printf $name $beta.name))) -}}
    {{- end -}}
    {{- if $.Values.crds.upgradeVersions -}}
    {{- else if and $hasOnlyAlpha (or $beta.storage (not $beta.served)) -}}
      {{- $staysAtAlpha = or $staysAtAlpha $beta.storage -}}
      {{- $_ := set $spec "versions" (list (set $alpha "storage" true)) -}}
      {{- $_ := unset $spec "conversion" -}}
    {{- else if and $beta.storage (eq (dig "spec" "conversion" "strategy" "" $live) "None") (not (dig "metadata" "annotations" "refit.dev/uninstalled" "" $live)) -}}
      {{- $_ := unset $spec "conversion" -}}
    {{- end -}}
  {{- end -}}
  {{- /* Helm would refuse a CRD of EphemeralJob that was applied by hand. The Job prepare-takeover updates and adopts it. */ -}}
  {{- $isByHand := and $facts.takingOver $live (eq $spec.names.kind "EphemeralJob") (not (include "refit.isOurs" (dict "root" $ "object" $live))) -}}
  {{- if not $isByHand -}}
    {{- $_ := set $specs $crd.metadata.name $spec -}}
  {{- end -}}
{{- end -}}
{{- dict "specs" $specs "staysAtAlpha" $staysAtAlpha | toJson -}}
{{- end -}}
