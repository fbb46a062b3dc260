apiVersion: apps.kruise.io/v1beta1
kind: SidecarSet
metadata: {name: {{ .Release.Namespace }}}
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
  selector:
    matchLabels: {app: web}
  containers: [{name: logs, image: "localhost:5000/app:1"}]
---
apiVersion: apps.kruise.io/v1alpha1
kind: WorkloadSpread
metadata: {name: web}
spec:
  targetRef: {apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, name: web}
  subsets: [{name: all}]
---
apiVersion: policy.kruise.io/v1alpha1
kind: PodUnavailableBudget
metadata: {name: web}
spec:
  targetRef: {apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, name: web}
  maxUnavailable: 1
---
apiVersion: refit.dev/v1alpha1
kind: VolumeResize
metadata: {name: db}
spec:
  statefulSetName: db
  claims: [{name: data, size: 2Gi}]
---
apiVersion: apps.kruise.io/v1alpha1
kind: PersistentPodState
metadata: {name: db}
spec:
  targetRef: {apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet, name: db}
  requiredPersistentTopology:
    nodeTopologyKeys: [topology.kubernetes.io/zone]
---
apiVersion: apps.kruise.io/v1alpha1
kind: PodProbeMarker
metadata: {name: target}
spec:
  selector:
    matchLabels: {app: target}
  probes:
    - name: alive
      containerName: app
      podConditionType: example.com/alive
      probe:
        exec: {command: ["true"]}
---
apiVersion: apps.kruise.io/v1alpha1
kind: ResourceDistribution
metadata: {name: {{ .Release.Namespace }}}
spec:
  resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {a: b}}
  targets:
    includedNamespaces:
      list: [{name: {{ .Release.Namespace }}}]
