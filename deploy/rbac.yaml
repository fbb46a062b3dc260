# Written by hack/generate; do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kruise-manager
  namespace: "kruise-system"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kruise-daemon
  namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kruise-manager-role
rules:
  - {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":[""],"resources":["pods/status"],"verbs":["patch"]}
  - {"apiGroups":["refit.dev"],"resources":["rolloutpolicies"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["refit.dev"],"resources":["rolloutpolicies/status"],"verbs":["get","patch"]}
  - {"apiGroups":["refit.dev"],"resources":["rolloutpolicies/finalizers"],"verbs":["update"]}
  - {"apiGroups":["refit.dev"],"resources":["clusterrolloutpolicies"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["refit.dev"],"resources":["clusterrolloutpolicies/status"],"verbs":["get","patch"]}
  - {"apiGroups":["refit.dev"],"resources":["clusterrolloutpolicies/finalizers"],"verbs":["update"]}
  - {"apiGroups":[""],"resources":["namespaces","nodes"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets/finalizers"],"verbs":["update"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["create","delete"]}
  - {"apiGroups":["apps"],"resources":["controllerrevisions"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["nodes"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["statefulsets"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["statefulsets/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["statefulsets/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps"],"resources":["statefulsets","daemonsets"],"verbs":["get"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["daemonsets"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["daemonsets/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["daemonsets/finalizers"],"verbs":["update"]}
  - {"apiGroups":[""],"resources":["nodes","namespaces"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs/finalizers"],"verbs":["update"]}
  - {"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs"],"verbs":["delete"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["uniteddeployments"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["uniteddeployments/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["uniteddeployments/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps"],"resources":["controllerrevisions","deployments","statefulsets"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets","statefulsets"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["delete"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["sidecarsets"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["sidecarsets/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["sidecarsets/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodeimages"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodeimages/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodeimages/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagepulljobs"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagepulljobs/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagepulljobs/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodeimages","imagepulljobs"],"verbs":["create","delete"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs"],"verbs":["delete"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["get"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["workloadspreads"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["workloadspreads/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["workloadspreads/finalizers"],"verbs":["update"]}
  - {"apiGroups":[""],"resources":["namespaces"],"verbs":["get","list","watch"]}
  - {"apiGroups":[""],"resources":["replicationcontrollers"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps"],"resources":["deployments","replicasets","statefulsets","daemonsets"],"verbs":["get","list","watch"]}
  - {"apiGroups":["batch"],"resources":["jobs","cronjobs"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets","statefulsets","daemonsets","uniteddeployments","broadcastjobs","advancedcronjobs"],"verbs":["get","list","watch"]}
  - {"apiGroups":["*"],"resources":["*/scale"],"verbs":["get"]}
  - {"apiGroups":["policy.kruise.io"],"resources":["podunavailablebudgets"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["policy.kruise.io"],"resources":["podunavailablebudgets/status"],"verbs":["get","patch"]}
  - {"apiGroups":["policy.kruise.io"],"resources":["podunavailablebudgets/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests"],"verbs":["delete"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes/status"],"verbs":["get","patch"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes/finalizers"],"verbs":["update"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes"],"verbs":["create","delete"]}
  - {"apiGroups":["apps"],"resources":["statefulsets"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":[""],"resources":["pods/eviction"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["namespaces"],"verbs":["get"]}
  - {"apiGroups":[""],"resources":["resourcequotas"],"verbs":["list"]}
  - {"apiGroups":["storage.k8s.io"],"resources":["storageclasses"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["persistentpodstates"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["persistentpodstates/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["persistentpodstates/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["persistentpodstates"],"verbs":["create","delete"]}
  - {"apiGroups":["apps","apps.kruise.io"],"resources":["statefulsets"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["advancedcronjobs"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["advancedcronjobs/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["advancedcronjobs/finalizers"],"verbs":["update"]}
  - {"apiGroups":["batch"],"resources":["jobs"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs"],"verbs":["create","delete"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs"],"verbs":["create"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["podprobemarkers"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["podprobemarkers/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["podprobemarkers/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodepodprobes"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodepodprobes/status"],"verbs":["get","patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodepodprobes/finalizers"],"verbs":["update"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodepodprobes"],"verbs":["create","delete"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["podprobemarkers/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["pods/finalizers"],"verbs":["update"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["list"]}
  - {"apiGroups":["admissionregistration.k8s.io"],"resourceNames":["kruise-mutating-webhook-configuration-refit","refit-validating-webhook-configuration"],"resources":["mutatingwebhookconfigurations","validatingwebhookconfigurations"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["discovery.k8s.io"],"resourceNames":["kubernetes"],"resources":["endpointslices"],"verbs":["get"]}
  - {"apiGroups":["admissionregistration.k8s.io"],"resourceNames":["refit-mutating-webhook-configuration"],"resources":["mutatingwebhookconfigurations"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["clonesets.apps.kruise.io","statefulsets.apps.kruise.io","daemonsets.apps.kruise.io","podunavailablebudgets.policy.kruise.io","workloadspreads.apps.kruise.io","persistentpodstates.apps.kruise.io","uniteddeployments.apps.kruise.io","sidecarsets.apps.kruise.io","containerrecreaterequests.apps.kruise.io","nodeimages.apps.kruise.io","imagepulljobs.apps.kruise.io","imagelistpulljobs.apps.kruise.io","broadcastjobs.apps.kruise.io","ephemeraljobs.apps.kruise.io","advancedcronjobs.apps.kruise.io","podprobemarkers.apps.kruise.io","nodepodprobes.apps.kruise.io","resourcedistributions.apps.kruise.io","volumeresizes.refit.dev","rolloutpolicies.refit.dev","clusterrolloutpolicies.refit.dev"],"resources":["customresourcedefinitions"],"verbs":["get","list","watch","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-webhook-restore-role
rules:
  - {"apiGroups":["admissionregistration.k8s.io"],"resourceNames":["kruise-mutating-webhook-configuration-refit","refit-validating-webhook-configuration"],"resources":["mutatingwebhookconfigurations","validatingwebhookconfigurations"],"verbs":["create"]}
  - {"apiGroups":["rbac.authorization.k8s.io"],"resourceNames":["refit-webhook-restore-role"],"resources":["clusterroles"],"verbs":["get"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kruise-daemon-role
rules:
  - {"apiGroups":[""],"resources":["pods"],"verbs":["get","list","watch"]}
  - {"apiGroups":[""],"resources":["pods/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodeimages"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodeimages/status"],"verbs":["patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests/status"],"verbs":["patch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodepodprobes"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodepodprobes/status"],"verbs":["patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aggregate-kruise-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {"apiGroups":["refit.dev"],"resources":["rolloutpolicies","rolloutpolicies/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["refit.dev"],"resources":["clusterrolloutpolicies","clusterrolloutpolicies/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets","clonesets/scale","clonesets/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["statefulsets","statefulsets/scale","statefulsets/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["daemonsets","daemonsets/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs","broadcastjobs/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["uniteddeployments","uniteddeployments/scale","uniteddeployments/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["sidecarsets","sidecarsets/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["nodeimages","nodeimages/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagepulljobs","imagepulljobs/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs","imagelistpulljobs/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["workloadspreads","workloadspreads/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["policy.kruise.io"],"resources":["podunavailablebudgets","podunavailablebudgets/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests","containerrecreaterequests/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["ephemeraljobs","ephemeraljobs/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes","volumeresizes/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["persistentpodstates","persistentpodstates/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["advancedcronjobs","advancedcronjobs/status"],"verbs":["get","list","watch"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["podprobemarkers","podprobemarkers/status"],"verbs":["get","list","watch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aggregate-kruise-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {"apiGroups":["refit.dev"],"resources":["rolloutpolicies"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets","clonesets/scale"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["statefulsets","statefulsets/scale"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["daemonsets"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["uniteddeployments","uniteddeployments/scale"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagepulljobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["workloadspreads"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["policy.kruise.io"],"resources":["podunavailablebudgets"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["ephemeraljobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["persistentpodstates"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["advancedcronjobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["podprobemarkers"],"verbs":["create","update","patch","delete","deletecollection"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aggregate-kruise-admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {"apiGroups":["refit.dev"],"resources":["rolloutpolicies"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["clonesets","clonesets/scale"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["statefulsets","statefulsets/scale"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["daemonsets"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["broadcastjobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["uniteddeployments","uniteddeployments/scale"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagepulljobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["imagelistpulljobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["workloadspreads"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["policy.kruise.io"],"resources":["podunavailablebudgets"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["containerrecreaterequests"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["ephemeraljobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["refit.dev"],"resources":["volumeresizes"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["persistentpodstates"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["advancedcronjobs"],"verbs":["create","update","patch","delete","deletecollection"]}
  - {"apiGroups":["apps.kruise.io"],"resources":["podprobemarkers"],"verbs":["create","update","patch","delete","deletecollection"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kruise-manager-rolebinding
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kruise-manager-role
subjects:
  - kind: ServiceAccount
    name: kruise-manager
    namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: refit-webhook-restore-rolebinding
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: refit-webhook-restore-role
subjects:
  - kind: ServiceAccount
    name: kruise-manager
    namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kruise-daemon-rolebinding
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kruise-daemon-role
subjects:
  - kind: ServiceAccount
    name: kruise-daemon
    namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kruise-leader-election-role
  namespace: "kruise-system"
rules:
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["get","list","watch","create","update"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kruise-webhook-role
  namespace: "kruise-system"
rules:
  - {"apiGroups":[""],"resources":["podtemplates"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["get","create","delete"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get"]}
  - {"apiGroups":[""],"resourceNames":["kruise-webhook-certs"],"resources":["secrets"],"verbs":["get","list","watch"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["create"]}
  - {"apiGroups":[""],"resourceNames":["kruise-webhook-certs"],"resources":["secrets"],"verbs":["update"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: refit-pull-secret-role
  namespace: "kruise-daemon-config"
rules:
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["get","list","create","patch","delete"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kruise-daemon-secret-role
  namespace: "kruise-daemon-config"
rules:
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["get"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: refit-gate-reader-role
  namespace: "kruise-system"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kruise-manager]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kruise-leader-election-rolebinding
  namespace: "kruise-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kruise-leader-election-role
subjects:
  - kind: ServiceAccount
    name: kruise-manager
    namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kruise-webhook-rolebinding
  namespace: "kruise-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kruise-webhook-role
subjects:
  - kind: ServiceAccount
    name: kruise-manager
    namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: refit-pull-secret-rolebinding
  namespace: "kruise-daemon-config"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: refit-pull-secret-role
subjects:
  - kind: ServiceAccount
    name: kruise-manager
    namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kruise-daemon-secret-rolebinding
  namespace: "kruise-daemon-config"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kruise-daemon-secret-role
subjects:
  - kind: ServiceAccount
    name: kruise-daemon
    namespace: "kruise-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: refit-gate-reader-rolebinding
  namespace: "kruise-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: refit-gate-reader-role
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: "system:authenticated"
