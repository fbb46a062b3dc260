{{- $facts := include "refit.facts" . | fromJson }}
{{- if $facts.gates.KruiseDaemon }}
{{- $daemon := .Values.daemon }}
{{- $provider := $daemon.credentialProvider }}
{{- $volumes := list (dict "name" "runtime-socket" "at" "/hostvarrun" "hostPath" (dict "path" $daemon.socketLocation)) }}
{{- if $provider.enable }}
  {{- $volumes = append $volumes (dict "name" "credential-provider-plugin-config" "at" "/credential-provider-config" "configMap" (dict "name" $provider.configmap)) }}
  {{- $volumes = append $volumes (dict "name" "credential-provider-plugin" "at" "/credential-provider-plugin" "hostPath" (dict "path" $provider.hostPath)) }}
  {{- with $provider.awsCredentialsDir }}
    {{- $volumes = append $volumes (dict "name" "aws-credentials-dir" "at" "/root/.aws" "hostPath" (dict "path" .)) }}
  {{- end }}
{{- end }}
{{- /* The runtime's socket belongs to root, and SELinux keeps ordinary containers from it. */}}
{{- $socketAccess := dict "runAsUser" 0 "runAsGroup" 0 "runAsNonRoot" false }}
{{- if include "refit.isOpenShift" . }}
  {{- $_ := set $socketAccess "seLinuxOptions" (dict "type" "spc_t") }}
  {{- $rules := include "refit.sccRules" "privileged" | fromJsonArray }}
  {{- include "refit.role" (dict "name" "refit-daemon-scc" "rules" $rules "account" "kruise-daemon" "accountNamespace" $facts.namespace "within" $facts.namespace) }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kruise-daemon
  namespace: {{ $facts.namespace | quote }}
  labels:
    control-plane: daemon
    {{- include "refit.label" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      control-plane: daemon
  minReadySeconds: 3
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        control-plane: daemon
        {{- include "refit.label" . | nindent 8 }}
    spec:
      serviceAccountName: kruise-daemon
      priorityClassName: {{ $facts.priorityClass | quote }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 10
      tolerations:
        - operator: Exists
      nodeSelector: {{- include "refit.nodeSelector" $daemon.nodeSelector | fromJson | toYaml | nindent 8 }}
      affinity: {{- include "refit.daemonAffinity" $daemon.affinity | fromJson | toYaml | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: daemon
          image: {{ $facts.image | quote }}
          imagePullPolicy: {{ .Values.manager.image.pullPolicy }}
          command: [/kruise-daemon]
          args:
            - {{ printf "--feature-gates=%s" $facts.featureGates | quote }}
            - --addr=:{{ $daemon.port }}
            - --v={{ $daemon.log.level }}
            - {{ printf "--socket-file=%s" $daemon.socketFile | quote }}
            {{- if $provider.enable }}
            - --plugin-config-file=/credential-provider-config/CredentialProviderPlugin.yaml
            - --plugin-bin-dir=/credential-provider-plugin
            {{- end }}
            {{- range $daemon.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: spec.nodeName
            - name: KRUISE_DAEMON_CONFIG_NS
              value: {{ .Values.installation.daemonSet.namespace | quote }}
            {{- with $daemon.extraEnvs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ $daemon.port }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $daemon.resources | nindent 12 }}
          securityContext: {{- include "refit.securityContext" (dict "root" . "overrides" (list $socketAccess $daemon.securityContext)) | nindent 12 }}
          volumeMounts:
            {{- range $volumes }}
            - name: {{ .name }}
              mountPath: {{ .at }}
              readOnly: true
            {{- end }}
      volumes:
        {{- range $volumes }}
        - {{ omit . "at" | toYaml | nindent 10 | trim }}
        {{- end }}
{{- end }}
