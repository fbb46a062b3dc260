# Written by hack/generate; do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refit-clean-up
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-clean-up-role
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
rules:
  - {"apiGroups":[""],"resources":["pods"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":[""],"resources":["pods/status"],"verbs":["patch"]}
  - {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["get","list","patch"]}
  - {"apiGroups":["apps.kruise.io","policy.kruise.io","refit.dev"],"resources":["*"],"verbs":["list","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests"],"verbs":["get","watch"]}
  - {"apiGroups":["batch"],"resources":["jobs"],"verbs":["get","list","patch"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["apps"],"resourceNames":["kruise-controller-manager"],"resources":["deployments"],"verbs":["get"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: refit-clean-up-rolebinding
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: refit-clean-up-role
subjects:
  - kind: ServiceAccount
    name: refit-clean-up
    namespace: "kruise-system"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: refit-clean-up
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: refit-clean-up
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
          args: ["--feature-gates=ImagePullJobGate=true","clean-up"]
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
