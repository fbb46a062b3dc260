# Written by hack/generate; do not edit.
check-webhooks:
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - podtemplates
    verbs:
    - create
clean-up:
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
    - patch
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - pods/status
    verbs:
    - patch
- gates: []
  rule:
    apiGroups:
    - apiextensions.k8s.io
    resources:
    - customresourcedefinitions
    verbs:
    - get
    - list
    - patch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    - policy.kruise.io
    - refit.dev
    resources:
    - '*'
    verbs:
    - list
    - patch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests
    verbs:
    - get
    - watch
- gates:
  - AdvancedCronJobController
  rule:
    apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - patch
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - configmaps
    verbs:
    - get
    - create
    - patch
    - delete
- gates: []
  rule:
    apiGroups:
    - apps
    resourceNames:
    - kruise-controller-manager
    resources:
    - deployments
    verbs:
    - get
edit:
- gates: []
  rule:
    apiGroups:
    - refit.dev
    resources:
    - rolloutpolicies
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets
    - clonesets/scale
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - statefulsets
    - statefulsets/scale
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - daemonsets
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - broadcastjobs
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - uniteddeployments
    - uniteddeployments/scale
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagepulljobs
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagelistpulljobs
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - workloadspreads
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - policy.kruise.io
    resources:
    - podunavailablebudgets
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - ephemeraljobs
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - refit.dev
    resources:
    - volumeresizes
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - persistentpodstates
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - advancedcronjobs
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - podprobemarkers
    verbs:
    - create
    - update
    - patch
    - delete
    - deletecollection
finish-takeover:
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - list
- gates: []
  rule:
    apiGroups:
    - apiextensions.k8s.io
    resources:
    - customresourcedefinitions
    verbs:
    - list
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    - policy.kruise.io
    - refit.dev
    resources:
    - '*'
    verbs:
    - list
    - patch
- gates: []
  rule:
    apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kruise-mutating-webhook-configuration-refit
    - refit-validating-webhook-configuration
    resources:
    - mutatingwebhookconfigurations
    - validatingwebhookconfigurations
    verbs:
    - get
- gates: []
  rule:
    apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kruise-validating-webhook-configuration
    - kruise-mutating-webhook-configuration
    resources:
    - mutatingwebhookconfigurations
    - validatingwebhookconfigurations
    verbs:
    - get
    - delete
kruise-daemon:
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - ''
    resources:
    - pods/status
    verbs:
    - patch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodeimages
    verbs:
    - get
    - list
    - watch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodeimages/status
    verbs:
    - patch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests
    verbs:
    - get
    - list
    - watch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests/status
    verbs:
    - patch
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodepodprobes
    verbs:
    - get
    - list
    - watch
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodepodprobes/status
    verbs:
    - patch
kruise-daemon-secret:
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
kruise-leader-election:
- gates: []
  rule:
    apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - list
    - watch
    - create
    - update
kruise-manager:
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
    - patch
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - pods/status
    verbs:
    - patch
- gates:
  - StagedRollouts
  rule:
    apiGroups:
    - refit.dev
    resources:
    - rolloutpolicies
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - StagedRollouts
  rule:
    apiGroups:
    - refit.dev
    resources:
    - rolloutpolicies/status
    verbs:
    - get
    - patch
- gates:
  - StagedRollouts
  rule:
    apiGroups:
    - refit.dev
    resources:
    - rolloutpolicies/finalizers
    verbs:
    - update
- gates:
  - StagedRollouts
  rule:
    apiGroups:
    - refit.dev
    resources:
    - clusterrolloutpolicies
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - StagedRollouts
  rule:
    apiGroups:
    - refit.dev
    resources:
    - clusterrolloutpolicies/status
    verbs:
    - get
    - patch
- gates:
  - StagedRollouts
  rule:
    apiGroups:
    - refit.dev
    resources:
    - clusterrolloutpolicies/finalizers
    verbs:
    - update
- gates:
  - StagedRollouts
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets/status
    verbs:
    - get
    - patch
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets/finalizers
    verbs:
    - update
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - create
    - delete
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - apps
    resources:
    - controllerrevisions
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - InPlaceWorkloadVerticalScaling
  rule:
    apiGroups:
    - ''
    resources:
    - pods/resize
    verbs:
    - patch
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - ''
    resources:
    - configmaps
    verbs:
    - get
- gates:
  - RestartOnSecretChange
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
- gates:
  - RestartOnSecretChange
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - ''
    resources:
    - persistentvolumeclaims
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - CloneSetController
  rule:
    apiGroups:
    - ''
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - statefulsets
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - statefulsets/status
    verbs:
    - get
    - patch
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - statefulsets/finalizers
    verbs:
    - update
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - create
    - delete
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - apps
    resources:
    - controllerrevisions
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - InPlaceWorkloadVerticalScaling
  rule:
    apiGroups:
    - ''
    resources:
    - pods/resize
    verbs:
    - patch
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - ''
    resources:
    - configmaps
    verbs:
    - get
- gates:
  - RestartOnSecretChange
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
- gates:
  - RestartOnSecretChange
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - apps
    resources:
    - statefulsets
    - daemonsets
    verbs:
    - get
- gates:
  - StatefulSetController
  rule:
    apiGroups:
    - ''
    resources:
    - persistentvolumeclaims
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - StatefulSetAutoResizePVCGate
  rule:
    apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    verbs:
    - get
    - list
    - watch
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - daemonsets
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - daemonsets/status
    verbs:
    - get
    - patch
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - daemonsets/finalizers
    verbs:
    - update
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - create
    - delete
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - apps
    resources:
    - controllerrevisions
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - InPlaceWorkloadVerticalScaling
  rule:
    apiGroups:
    - ''
    resources:
    - pods/resize
    verbs:
    - patch
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - ''
    resources:
    - configmaps
    verbs:
    - get
- gates:
  - RestartOnSecretChange
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
- gates:
  - RestartOnSecretChange
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - apps
    resources:
    - statefulsets
    - daemonsets
    verbs:
    - get
- gates:
  - DaemonSetController
  rule:
    apiGroups:
    - ''
    resources:
    - nodes
    - namespaces
    verbs:
    - get
    - list
    - watch
- gates:
  - BroadcastJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - broadcastjobs
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - BroadcastJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - broadcastjobs/status
    verbs:
    - get
    - patch
- gates:
  - BroadcastJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - broadcastjobs/finalizers
    verbs:
    - update
- gates:
  - BroadcastJobController
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - BroadcastJobController
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - create
    - delete
- gates:
  - BroadcastJobController
  rule:
    apiGroups:
    - ''
    resources:
    - nodes
    - namespaces
    verbs:
    - get
    - list
    - watch
- gates:
  - BroadcastJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - broadcastjobs
    verbs:
    - delete
- gates:
  - UnitedDeploymentController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - uniteddeployments
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - UnitedDeploymentController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - uniteddeployments/status
    verbs:
    - get
    - patch
- gates:
  - UnitedDeploymentController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - uniteddeployments/finalizers
    verbs:
    - update
- gates:
  - UnitedDeploymentController
  rule:
    apiGroups:
    - apps
    resources:
    - controllerrevisions
    - deployments
    - statefulsets
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - UnitedDeploymentController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets
    - statefulsets
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - UnitedDeploymentController
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - delete
- gates:
  - SidecarSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - sidecarsets
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - SidecarSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - sidecarsets/status
    verbs:
    - get
    - patch
- gates:
  - SidecarSetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - sidecarsets/finalizers
    verbs:
    - update
- gates:
  - SidecarSetController
  rule:
    apiGroups:
    - apps
    resources:
    - controllerrevisions
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - SidecarSetController
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodeimages
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodeimages/status
    verbs:
    - get
    - patch
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodeimages/finalizers
    verbs:
    - update
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagepulljobs
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagepulljobs/status
    verbs:
    - get
    - patch
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagepulljobs/finalizers
    verbs:
    - update
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagelistpulljobs
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagelistpulljobs/status
    verbs:
    - get
    - patch
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagelistpulljobs/finalizers
    verbs:
    - update
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodeimages
    - imagepulljobs
    verbs:
    - create
    - delete
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagelistpulljobs
    verbs:
    - delete
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - workloadspreads
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - workloadspreads/status
    verbs:
    - get
    - patch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - workloadspreads/finalizers
    verbs:
    - update
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    verbs:
    - get
    - list
    - watch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - ''
    resources:
    - replicationcontrollers
    verbs:
    - get
    - list
    - watch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - apps
    resources:
    - deployments
    - replicasets
    - statefulsets
    - daemonsets
    verbs:
    - get
    - list
    - watch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - batch
    resources:
    - jobs
    - cronjobs
    verbs:
    - get
    - list
    - watch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets
    - statefulsets
    - daemonsets
    - uniteddeployments
    - broadcastjobs
    - advancedcronjobs
    verbs:
    - get
    - list
    - watch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - '*'
    resources:
    - '*/scale'
    verbs:
    - get
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - ''
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - WorkloadSpreadController
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - delete
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - policy.kruise.io
    resources:
    - podunavailablebudgets
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - policy.kruise.io
    resources:
    - podunavailablebudgets/status
    verbs:
    - get
    - patch
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - policy.kruise.io
    resources:
    - podunavailablebudgets/finalizers
    verbs:
    - update
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    verbs:
    - get
    - list
    - watch
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - ''
    resources:
    - replicationcontrollers
    verbs:
    - get
    - list
    - watch
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - apps
    resources:
    - deployments
    - replicasets
    - statefulsets
    - daemonsets
    verbs:
    - get
    - list
    - watch
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - batch
    resources:
    - jobs
    - cronjobs
    verbs:
    - get
    - list
    - watch
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets
    - statefulsets
    - daemonsets
    - uniteddeployments
    - broadcastjobs
    - advancedcronjobs
    verbs:
    - get
    - list
    - watch
- gates:
  - PodUnavailableBudgetController
  rule:
    apiGroups:
    - '*'
    resources:
    - '*/scale'
    verbs:
    - get
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests/status
    verbs:
    - get
    - patch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests/finalizers
    verbs:
    - update
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - ''
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - KruiseDaemon
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests
    verbs:
    - delete
- gates:
  - SidecarTerminator
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests
    verbs:
    - create
- gates:
  - SidecarTerminator
  rule:
    apiGroups:
    - ''
    resources:
    - pods/finalizers
    verbs:
    - update
- gates:
  - EphemeralJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - ephemeraljobs
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - EphemeralJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - ephemeraljobs/status
    verbs:
    - get
    - patch
- gates:
  - EphemeralJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - ephemeraljobs/finalizers
    verbs:
    - update
- gates:
  - EphemeralJobController
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - EphemeralJobController
  rule:
    apiGroups:
    - ''
    resources:
    - pods/ephemeralcontainers
    verbs:
    - patch
- gates:
  - EphemeralJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - ephemeraljobs
    verbs:
    - delete
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - refit.dev
    resources:
    - volumeresizes
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - refit.dev
    resources:
    - volumeresizes/status
    verbs:
    - get
    - patch
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - refit.dev
    resources:
    - volumeresizes/finalizers
    verbs:
    - update
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - refit.dev
    resources:
    - volumeresizes
    verbs:
    - create
    - delete
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - apps
    resources:
    - statefulsets
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - ''
    resources:
    - persistentvolumeclaims
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - ''
    resources:
    - pods/eviction
    verbs:
    - create
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - ''
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    verbs:
    - get
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - ''
    resources:
    - resourcequotas
    verbs:
    - list
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    verbs:
    - get
    - list
    - watch
- gates:
  - PersistentPodStateController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - persistentpodstates
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - PersistentPodStateController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - persistentpodstates/status
    verbs:
    - get
    - patch
- gates:
  - PersistentPodStateController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - persistentpodstates/finalizers
    verbs:
    - update
- gates:
  - PersistentPodStateController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - persistentpodstates
    verbs:
    - create
    - delete
- gates:
  - PersistentPodStateController
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - PersistentPodStateController
  rule:
    apiGroups:
    - apps
    - apps.kruise.io
    resources:
    - statefulsets
    verbs:
    - get
    - list
    - watch
- gates:
  - AdvancedCronJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - advancedcronjobs
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - AdvancedCronJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - advancedcronjobs/status
    verbs:
    - get
    - patch
- gates:
  - AdvancedCronJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - advancedcronjobs/finalizers
    verbs:
    - update
- gates:
  - AdvancedCronJobController
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - AdvancedCronJobController
  rule:
    apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- gates:
  - AdvancedCronJobController
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - broadcastjobs
    verbs:
    - create
    - delete
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagelistpulljobs
    verbs:
    - create
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - podprobemarkers
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - podprobemarkers/status
    verbs:
    - get
    - patch
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - podprobemarkers/finalizers
    verbs:
    - update
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodepodprobes
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodepodprobes/status
    verbs:
    - get
    - patch
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodepodprobes/finalizers
    verbs:
    - update
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - ''
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
- gates:
  - EnablePodProbeMarkerOnServerless
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    verbs:
    - get
    - list
    - watch
- gates:
  - PodProbeMarkerGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodepodprobes
    verbs:
    - create
    - delete
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - podprobemarkers
    verbs:
    - get
    - list
    - watch
    - patch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - podprobemarkers/status
    verbs:
    - patch
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - configmaps
    verbs:
    - get
    - create
    - patch
    - delete
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - pods/finalizers
    verbs:
    - update
- gates:
  - ResourceDistributionGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - resourcedistributions
    verbs:
    - get
    - list
    - watch
    - patch
- gates:
  - ResourceDistributionGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - resourcedistributions/status
    verbs:
    - get
    - patch
- gates:
  - ResourceDistributionGate
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - resourcedistributions/finalizers
    verbs:
    - update
- gates:
  - ResourceDistributionGate
  rule:
    apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
- gates:
  - ResourceDistributionGate
  rule:
    apiGroups:
    - ''
    resources:
    - namespaces
    verbs:
    - get
    - list
    - watch
- gates:
  - ResourceDistributionGate
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    - configmaps
    verbs:
    - get
    - create
    - patch
    - delete
- gates:
  - ResourcesDeletionProtection
  rule:
    apiGroups:
    - ''
    resources:
    - persistentvolumeclaims
    verbs:
    - list
- gates: []
  rule:
    apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kruise-mutating-webhook-configuration-refit
    - refit-validating-webhook-configuration
    resources:
    - mutatingwebhookconfigurations
    - validatingwebhookconfigurations
    verbs:
    - get
    - list
    - watch
    - patch
- gates: []
  rule:
    apiGroups:
    - discovery.k8s.io
    resourceNames:
    - kubernetes
    resources:
    - endpointslices
    verbs:
    - get
- gates: []
  rule:
    apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - refit-mutating-webhook-configuration
    resources:
    - mutatingwebhookconfigurations
    verbs:
    - get
    - list
    - watch
    - patch
- gates: []
  rule:
    apiGroups:
    - apiextensions.k8s.io
    resourceNames:
    - clonesets.apps.kruise.io
    - statefulsets.apps.kruise.io
    - daemonsets.apps.kruise.io
    - podunavailablebudgets.policy.kruise.io
    - workloadspreads.apps.kruise.io
    - persistentpodstates.apps.kruise.io
    - uniteddeployments.apps.kruise.io
    - sidecarsets.apps.kruise.io
    - containerrecreaterequests.apps.kruise.io
    - nodeimages.apps.kruise.io
    - imagepulljobs.apps.kruise.io
    - imagelistpulljobs.apps.kruise.io
    - broadcastjobs.apps.kruise.io
    - ephemeraljobs.apps.kruise.io
    - advancedcronjobs.apps.kruise.io
    - podprobemarkers.apps.kruise.io
    - nodepodprobes.apps.kruise.io
    - resourcedistributions.apps.kruise.io
    - volumeresizes.refit.dev
    - rolloutpolicies.refit.dev
    - clusterrolloutpolicies.refit.dev
    resources:
    - customresourcedefinitions
    verbs:
    - get
    - list
    - watch
    - patch
kruise-webhook:
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - podtemplates
    verbs:
    - create
- gates:
  - VolumeResize
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
    - create
    - delete
- gates:
  - PersistentPodStateController
  rule:
    apiGroups:
    - ''
    resources:
    - configmaps
    verbs:
    - get
- gates: []
  rule:
    apiGroups:
    - ''
    resourceNames:
    - kruise-webhook-certs
    resources:
    - secrets
    verbs:
    - get
    - list
    - watch
own-certificates:
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - create
- gates: []
  rule:
    apiGroups:
    - ''
    resourceNames:
    - kruise-webhook-certs
    resources:
    - secrets
    verbs:
    - update
prepare-takeover:
- gates: []
  rule:
    apiGroups:
    - apiextensions.k8s.io
    resources:
    - customresourcedefinitions
    verbs:
    - list
    - patch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    - policy.kruise.io
    - refit.dev
    resources:
    - '*'
    verbs:
    - list
- gates: []
  rule:
    apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - list
- gates: []
  rule:
    apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kruise-validating-webhook-configuration
    - kruise-mutating-webhook-configuration
    resources:
    - mutatingwebhookconfigurations
    - validatingwebhookconfigurations
    verbs:
    - get
    - patch
prepare-uninstall:
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets
    - daemonsets
    - sidecarsets
    - statefulsets
    - uniteddeployments
    verbs:
    - list
- gates: []
  rule:
    apiGroups:
    - refit.dev
    resources:
    - volumeresizes
    verbs:
    - list
refit-pull-secret:
- gates:
  - ImagePullJobGate
  rule:
    apiGroups:
    - ''
    resources:
    - secrets
    verbs:
    - get
    - list
    - create
    - patch
    - delete
refit-webhook-restore:
- gates: []
  rule:
    apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - kruise-mutating-webhook-configuration-refit
    - refit-validating-webhook-configuration
    resources:
    - mutatingwebhookconfigurations
    - validatingwebhookconfigurations
    verbs:
    - create
- gates: []
  rule:
    apiGroups:
    - rbac.authorization.k8s.io
    resourceNames:
    - refit-webhook-restore-role
    resources:
    - clusterroles
    verbs:
    - get
view:
- gates: []
  rule:
    apiGroups:
    - refit.dev
    resources:
    - rolloutpolicies
    - rolloutpolicies/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - refit.dev
    resources:
    - clusterrolloutpolicies
    - clusterrolloutpolicies/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - clonesets
    - clonesets/scale
    - clonesets/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - statefulsets
    - statefulsets/scale
    - statefulsets/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - daemonsets
    - daemonsets/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - broadcastjobs
    - broadcastjobs/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - uniteddeployments
    - uniteddeployments/scale
    - uniteddeployments/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - sidecarsets
    - sidecarsets/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - nodeimages
    - nodeimages/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagepulljobs
    - imagepulljobs/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - imagelistpulljobs
    - imagelistpulljobs/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - workloadspreads
    - workloadspreads/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - policy.kruise.io
    resources:
    - podunavailablebudgets
    - podunavailablebudgets/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - containerrecreaterequests
    - containerrecreaterequests/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - ephemeraljobs
    - ephemeraljobs/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - refit.dev
    resources:
    - volumeresizes
    - volumeresizes/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - persistentpodstates
    - persistentpodstates/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - advancedcronjobs
    - advancedcronjobs/status
    verbs:
    - get
    - list
    - watch
- gates: []
  rule:
    apiGroups:
    - apps.kruise.io
    resources:
    - podprobemarkers
    - podprobemarkers/status
    verbs:
    - get
    - list
    - watch
