# Written by hack/generate; do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refit-prepare-uninstall
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-prepare-uninstall-role
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
rules:
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets","daemonsets","sidecarsets","statefulsets","uniteddeployments"],"verbs":["list"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes"],"verbs":["list"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: refit-prepare-uninstall-rolebinding
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: refit-prepare-uninstall-role
subjects:
  - kind: ServiceAccount
    name: refit-prepare-uninstall
    namespace: "kruise-system"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: refit-prepare-uninstall
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: refit-prepare-uninstall
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: []
      affinity:
        nodeAffinity: {}
      hostNetwork: false
      containers:
        - name: hook
          image: "localhost:5000/refit:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/manager]
          args: ["--feature-gates=ImagePullJobGate=true","prepare-uninstall"]
          env:
            - name: POD_NAMESPACE
              value: "kruise-system"
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
