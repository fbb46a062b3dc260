{{- $facts := include "refit.facts" . | fromJson }}
{{- $manager := .Values.manager }}
{{- $callers := $manager.webhook.clientCertificate | default dict }}
{{- if and $callers.names (not $callers.authorityConfigMap) }}
  {{- fail "manager.webhook.clientCertificate.names needs manager.webhook.clientCertificate.authorityConfigMap" }}
{{- end }}
{{- $webhookPort := include "refit.webhookPort" . }}
{{- with include "refit.managerSccRules" . | fromJsonArray }}
  {{- include "refit.role" (dict "name" "refit-manager-scc" "rules" . "account" "kruise-manager" "accountNamespace" $facts.namespace "within" $facts.namespace) }}
{{- end }}
{{- $checks := .Values.rolloutChecks | default dict }}
{{- $hasCheckSecrets := or $checks.tokenSecret $checks.caSecret }}
{{- if and $hasCheckSecrets (not $checks.prometheusUrl) }}
  {{- fail "rolloutChecks.prometheusUrl is needed with a tokenSecret or a caSecret" }}
{{- end }}
{{- /* OpenKruise's manifest may hold the address, which old servers refuse to have removed. */}}
{{- $service := lookup "v1" "Service" $facts.namespace "kruise-webhook-service" }}
{{- $isInherited := and $service (or $facts.takingOver (dig "metadata" "annotations" "refit.dev/inherited" "" $service)) }}
---
apiVersion: v1
kind: Service
metadata:
  name: kruise-webhook-service
  namespace: {{ $facts.namespace | quote }}
  {{- if $isInherited }}
  annotations:
    refit.dev/inherited: "true"
  {{- end }}
spec:
  {{- if $isInherited }}
  clusterIP: {{ $service.spec.clusterIP | quote }}
  {{- end }}
  selector:
    control-plane: controller-manager
  ports:
    - port: 443
      targetPort: webhook-server
---
apiVersion: {{ include "refit.apiVersion" (dict "root" . "versions" (list "policy/v1" "policy/v1beta1")) }}
kind: PodDisruptionBudget
metadata:
  name: kruise-controller-manager
  namespace: {{ $facts.namespace | quote }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      control-plane: controller-manager
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kruise-controller-manager
  namespace: {{ $facts.namespace | quote }}
  labels:
    control-plane: controller-manager
    {{- include "refit.label" . | nindent 4 }}
spec:
  replicas: {{ $manager.replicas }}
  selector:
    matchLabels:
      control-plane: controller-manager
  minReadySeconds: 3
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* On the host's network, a new replica may need the ports of an old one. */}}
      maxUnavailable: {{ ternary 1 0 $manager.hostNetwork }}
      maxSurge: 100%
  template:
    metadata:
      labels:
        control-plane: controller-manager
        {{- include "refit.label" . | nindent 8 }}
      {{- if (include "refit.once" (dict "root" . "name" "refit.crds") | fromJson).staysAtAlpha }}
      {{- /* Its removal restarts the managers, which look at the CRDs only as they start. */}}
      annotations:
        refit.dev/crds: inherited
      {{- end }}
    spec:
      serviceAccountName: kruise-manager
      priorityClassName: {{ $facts.priorityClass | quote }}
      hostNetwork: {{ $manager.hostNetwork }}
      terminationGracePeriodSeconds: 30
      nodeSelector: {{- include "refit.nodeSelector" $manager.nodeSelector | fromJson | toYaml | nindent 8 }}
      {{- range $key, $value := dict "imagePullSecrets" .Values.imagePullSecrets "tolerations" $manager.tolerations }}
      {{- if $value }}
      {{ $key }}: {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
      affinity:
        {{- with $manager.nodeAffinity }}
        nodeAffinity: {{- toYaml . | nindent 10 }}
        {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
            - weight: {{ $weight }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                labelSelector:
                  matchLabels:
                    control-plane: controller-manager
            {{- end }}
      containers:
        - name: manager
          image: {{ $facts.image | quote }}
          imagePullPolicy: {{ $manager.image.pullPolicy }}
          command: [/manager]
          args:
            - {{ printf "--feature-gates=%s" $facts.featureGates | quote }}
            - --leader-election-namespace={{ $facts.namespace }}
            - --metrics-addr=:{{ $manager.metrics.port }}
            - --health-probe-addr=:{{ $manager.healthProbe.port }}
            - --v={{ $manager.log.level }}
            - --logging-format={{ $manager.loggingFormat | default "text" }}
            - --sync-period={{ $manager.resyncPeriod }}
            - --rest-config-qps={{ $manager.restConfig.qps }}
            - --rest-config-burst={{ $manager.restConfig.burst }}
            {{- if kindIs "bool" .Values.crds.serveAllVersions }}
            - --serve-all-versions={{ .Values.crds.serveAllVersions }}
            {{- end }}
            {{- if $checks.prometheusUrl }}
            - {{ printf "--prometheus-url=%s" $checks.prometheusUrl | quote }}
            - --check-interval={{ $checks.interval | default "30s" }}
            - --namespaced-checks={{ $checks.allowNamespaced | default false }}
            {{- end }}
            {{- if $checks.tokenSecret }}
            - --prometheus-token-file=/prometheus/token
            {{- end }}
            {{- if $checks.caSecret }}
            - --prometheus-ca-file=/prometheus/ca.crt
            {{- end }}
            {{- with .Values.webhookConfiguration.exemptNamespaces }}
            - --exempt-namespaces={{ join "," . }}
            {{- end }}
            {{- range $manager.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: metadata.namespace
            - name: KRUISE_DAEMON_CONFIG_NS
              value: {{ .Values.installation.daemonSet.namespace | quote }}
            - name: WEBHOOK_PORT
              value: {{ quote $webhookPort }}
            - name: WEBHOOK_TIMEOUT_SECONDS
              value: {{ .Values.webhookConfiguration.timeoutSeconds | quote }}
            {{- if $callers.authorityConfigMap }}
            - name: WEBHOOK_CLIENT_CA_FILE
              value: /webhook-clients/ca.crt
            - name: WEBHOOK_CLIENT_NAMES
              value: {{ join "," $callers.names | quote }}
            {{- end }}
          ports:
            - name: webhook-server
              containerPort: {{ $webhookPort }}
            - name: metrics
              containerPort: {{ $manager.metrics.port }}
            - name: health
              containerPort: {{ $manager.healthProbe.port }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $manager.resources | nindent 12 }}
          securityContext: {{- include "refit.securityContext" (dict "root" . "overrides" (list $manager.securityContext)) | nindent 12 }}
      {{- if or $hasCheckSecrets $callers.authorityConfigMap }}
          volumeMounts:
            {{- if $callers.authorityConfigMap }}
            - {name: webhook-clients, mountPath: /webhook-clients, readOnly: true}
            {{- end }}
            {{- if $hasCheckSecrets }}
            - {name: prometheus, mountPath: /prometheus, readOnly: true}
            {{- end }}
      volumes:
      {{- end }}
      {{- with $callers.authorityConfigMap }}
        - name: webhook-clients
          configMap:
            name: {{ quote . }}
      {{- end }}
      {{- if $hasCheckSecrets }}
        - name: prometheus
          projected:
            sources:
              {{- range $key, $secret := dict "token" $checks.tokenSecret "ca.crt" $checks.caSecret }}
              {{- if $secret }}
              - secret:
                  name: {{ quote $secret }}
                  items: [{key: {{ $key }}, path: {{ $key }}}]
              {{- end }}
              {{- end }}
      {{- end }}
