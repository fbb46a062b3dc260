# Objects of OpenKruise's kinds. The test gives each the API version that its CRD stores.
- kind: CloneSet
  metadata:
    name: spread
    labels: {policy.kruise.io/delete-protection: Always}
  spec: &idle
    replicas: 0
    selector: {matchLabels: {app: idle}}
    template:
      metadata: {labels: {app: idle}}
      spec:
        containers: [{name: app, image: "localhost:5000/app:1"}]
- kind: StatefulSet
  metadata: {name: store}
  spec: *idle
- kind: UnitedDeployment
  metadata: {name: united}
  spec:
    replicas: 0
    selector: {matchLabels: {app: idle}}
    template:
      cloneSetTemplate:
        metadata: {labels: {app: idle}}
        spec: *idle
    topology: {subsets: [{name: a}]}
- kind: DaemonSet
  metadata: {name: agent}
  spec:
    selector: {matchLabels: {app: agent}}
    template:
      metadata: {labels: {app: agent}}
      spec:
        terminationGracePeriodSeconds: 1
        containers: [{name: app, image: "localhost:5000/app:1"}]
- kind: BroadcastJob
  metadata: {name: sweep}
  spec: &sweep
    template:
      spec:
        restartPolicy: Never
        containers: [{name: app, image: "localhost:5000/app:1", command: ["true"]}]
- kind: AdvancedCronJob
  metadata: {name: nightly}
  spec:
    schedule: "0 3 * * *"
    paused: true
    template: {broadcastJobTemplate: {spec: *sweep}}
- kind: ImagePullJob
  metadata: {name: pull}
  spec: {image: "localhost:5000/app:2", completionPolicy: {type: Never}}
- kind: ImageListPullJob
  metadata: {name: pulls}
  spec: {images: ["localhost:5000/app:1"], completionPolicy: {type: Never}}
- kind: NodeImage
  metadata: {name: real-0}
  spec: {}
- kind: NodePodProbe
  metadata: {name: real-0}
  spec: {}
- kind: PodProbeMarker
  metadata: {name: marker}
  spec:
    selector: {matchLabels: {app: agent}}
    probes:
      - name: alive
        containerName: app
        probe: {exec: {command: ["true"]}, periodSeconds: 2, timeoutSeconds: 10}
        markerPolicy: [{state: Succeeded, labels: {alive: "true"}}]
- kind: ContainerRecreateRequest
  metadata: {name: restart}
  spec: {podName: gone, containers: [{name: app}]}
- kind: EphemeralJob
  metadata:
    name: list-processes
    finalizers: [apps.kruise.io/ephemeralcontainers-cleanup]
  spec:
    selector: {matchLabels: {app: idle}}
    template:
      ephemeralContainers: [{name: ps, image: "localhost:5000/app:1", command: [ps]}]
- kind: ResourceDistribution
  metadata: {name: proxy}
  spec:
    resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: proxy}, data: {port: "3128"}}
    targets: {namespaceLabelSelector: {matchLabels: {team: none}}}
- kind: SidecarSet
  metadata: {name: proxy}
  spec:
    selector: {matchLabels: {sidecar: proxy}}
    containers: [{name: proxy, image: "localhost:5000/app:1"}]
- kind: WorkloadSpread
  metadata: {name: spread}
  spec:
    targetRef: {apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, name: spread}
    subsets: [{name: a, patch: {metadata: {labels: {subset: a}}}}]
- kind: PodUnavailableBudget
  metadata: {name: guard}
  spec: {selector: {matchLabels: {app: web}}, minAvailable: 3}
- kind: PodUnavailableBudget
  metadata: {name: foreign}
  spec:
    targetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: shop}
    maxUnavailable: 1
