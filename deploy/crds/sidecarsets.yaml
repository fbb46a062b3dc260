# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: sidecarsets.apps.kruise.io
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kruise-webhook-service
          namespace: kruise-system
          path: /convert
          port: 443
      conversionReviewVersions:
      - v1
  group: apps.kruise.io
  names:
    kind: SidecarSet
    listKind: SidecarSetList
    plural: sidecarsets
    singular: sidecarset
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matchedPods
      name: MATCHED
      type: integer
    - jsonPath: .status.updatedPods
      name: UPDATED
      type: integer
    - jsonPath: .status.readyPods
      name: READY
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Injects containers into pods, and upgrades them in place.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods get which sidecars, and how those are upgraded.
            properties:
              containers:
                description: Containers to inject. None can be added later.
                items:
                  description: A container as in a pod, with these further fields.
                  properties:
                    podInjectPolicy:
                      description: BeforeAppContainer or AfterAppContainer. Defaults to the first, or for init containers to the second.
                      type: string
                    resourcesPolicy:
                      description: Sizes the sidecar by the pod's own containers, once, when the pod is created.
                      properties:
                        resourcesExpr:
                          description: Expressions such as max(cpu*25%, 100m).
                          properties:
                            limits:
                              description: From the targets' limits. If a target has none, the sidecar gets none.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                            requests:
                              description: From the targets' requests.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                          type: object
                        targetContainersMode:
                          description: 'How the targets'' values are combined: sum or max.'
                          enum:
                          - sum
                          - max
                          type: string
                        targetContainersNameRegex:
                          description: The containers and native sidecars to go by. Defaults to all.
                          type: string
                      required:
                      - targetContainersMode
                      - resourcesExpr
                      type: object
                    shareVolumeDevicePolicy:
                      description: Whether the sidecar also gets the block devices of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    shareVolumePolicy:
                      description: Whether the sidecar also gets the mounts of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    transferEnv:
                      description: Environment variables to copy from the pod's own containers.
                      items:
                        description: Variables of one container. What is missing is skipped.
                        properties:
                          envName:
                            description: One variable.
                            type: string
                          envNames:
                            description: Several variables.
                            items:
                              type: string
                            type: array
                          sourceContainerName:
                            description: The container to copy from.
                            type: string
                          sourceContainerNameFrom:
                            description: Takes the container's name from the pod instead.
                            properties:
                              fieldRef:
                                description: A label or annotation of the pod.
                                properties:
                                  apiVersion:
                                    description: Only v1.
                                    type: string
                                  fieldPath:
                                    description: Either metadata.labels['key'] or metadata.annotations['key'].
                                    type: string
                                required:
                                - fieldPath
                                type: object
                            type: object
                        type: object
                      type: array
                    upgradeStrategy:
                      description: How the sidecar gets a new image.
                      properties:
                        hotUpgradeEmptyImage:
                          description: 'For HotUpgrade: an image that does nothing, for the container that is not in use.'
                          type: string
                        upgradeType:
                          description: ColdUpgrade (the default) restarts it. HotUpgrade starts the new one beside the old.
                          type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              customVersion:
                description: 'Refused: it is a field of v1beta1; in v1alpha1 use metadata.labels[apps.kruise.io/sidecarset-custom-version].'
                x-kubernetes-preserve-unknown-fields: true
              imagePullSecrets:
                description: Added to the pod's own.
                items:
                  description: A Secret in the pod's namespace.
                  properties:
                    name:
                      description: The Secret's name.
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              initContainers:
                description: Init containers to inject. Those with restartPolicy Always are upgraded in place too.
                items:
                  description: A container as in a pod, with these further fields.
                  properties:
                    podInjectPolicy:
                      description: BeforeAppContainer or AfterAppContainer. Defaults to the first, or for init containers to the second.
                      type: string
                    resourcesPolicy:
                      description: Sizes the sidecar by the pod's own containers, once, when the pod is created.
                      properties:
                        resourcesExpr:
                          description: Expressions such as max(cpu*25%, 100m).
                          properties:
                            limits:
                              description: From the targets' limits. If a target has none, the sidecar gets none.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                            requests:
                              description: From the targets' requests.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                          type: object
                        targetContainersMode:
                          description: 'How the targets'' values are combined: sum or max.'
                          enum:
                          - sum
                          - max
                          type: string
                        targetContainersNameRegex:
                          description: The containers and native sidecars to go by. Defaults to all.
                          type: string
                      required:
                      - targetContainersMode
                      - resourcesExpr
                      type: object
                    shareVolumeDevicePolicy:
                      description: Whether the sidecar also gets the block devices of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    shareVolumePolicy:
                      description: Whether the sidecar also gets the mounts of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    transferEnv:
                      description: Environment variables to copy from the pod's own containers.
                      items:
                        description: Variables of one container. What is missing is skipped.
                        properties:
                          envName:
                            description: One variable.
                            type: string
                          envNames:
                            description: Several variables.
                            items:
                              type: string
                            type: array
                          sourceContainerName:
                            description: The container to copy from.
                            type: string
                          sourceContainerNameFrom:
                            description: Takes the container's name from the pod instead.
                            properties:
                              fieldRef:
                                description: A label or annotation of the pod.
                                properties:
                                  apiVersion:
                                    description: Only v1.
                                    type: string
                                  fieldPath:
                                    description: Either metadata.labels['key'] or metadata.annotations['key'].
                                    type: string
                                required:
                                - fieldPath
                                type: object
                            type: object
                        type: object
                      type: array
                    upgradeStrategy:
                      description: How the sidecar gets a new image.
                      properties:
                        hotUpgradeEmptyImage:
                          description: 'For HotUpgrade: an image that does nothing, for the container that is not in use.'
                          type: string
                        upgradeType:
                          description: ColdUpgrade (the default) restarts it. HotUpgrade starts the new one beside the old.
                          type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              injectionStrategy:
                description: What new pods get.
                properties:
                  paused:
                    description: New pods get nothing. Upgrades go on.
                    type: boolean
                  revision:
                    description: A revision to inject instead of the latest.
                    properties:
                      customVersion:
                        description: The newest revision with this custom version.
                        type: string
                      policy:
                        description: Always (the default), or Partial to inject the latest where the update strategy would upgrade.
                        enum:
                        - Always
                        - Partial
                        type: string
                      revisionName:
                        description: The ControllerRevision of this name. It wins over customVersion.
                        type: string
                    type: object
                type: object
              namespace:
                description: The only namespace to inject in. It replaces namespaceSelector.
                type: string
              namespaceSelector:
                description: The labels of the namespaces to inject in. All if unset.
                properties:
                  matchExpressions:
                    description: Further requirements on labels.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              patchPodMetadata:
                description: Annotations to put on the pods. Their keys must be allowed in kruise-configuration.
                items:
                  description: Some annotations, and what happens where the pod has them already.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: The keys and values.
                      type: object
                    patchPolicy:
                      description: Retain (the default), Overwrite or MergePatchJson.
                      type: string
                  type: object
                type: array
              revisionHistoryLimit:
                description: How many revisions are kept, including the latest. Those in use always stay. Defaults to 10.
                format: int32
                type: integer
              selector:
                description: The labels of the pods to inject.
                properties:
                  matchExpressions:
                    description: Further requirements on labels.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              updateStrategy:
                description: How running pods get new sidecar images.
                properties:
                  maxUnavailable:
                    description: 'How many pods an upgrade may make unavailable: a count, or a percentage rounded up. Defaults to 1.'
                    x-kubernetes-int-or-string: true
                  partition:
                    description: 'How many pods stay old: a count, or a percentage rounded up. Defaults to 0.'
                    x-kubernetes-int-or-string: true
                  paused:
                    description: Starts no further upgrades. Injection goes on.
                    type: boolean
                  priorityStrategy:
                    description: Which pods are updated first. Use one of the two lists.
                    properties:
                      orderPriority:
                        description: Groups pods by the first of these label keys that they have, earlier keys first. Within a group, the larger number at the end of the label's value goes first. Pods with none of the keys go before all.
                        items:
                          description: Orders pods by one label.
                          properties:
                            orderedKey:
                              description: The label's key.
                              type: string
                          required:
                          - orderedKey
                          type: object
                        type: array
                      weightPriority:
                        description: The pod with the larger sum of matching weights goes first.
                        items:
                          description: Gives some pods a weight.
                          properties:
                            matchSelector:
                              description: The pods that get the weight.
                              properties:
                                matchExpressions:
                                  description: Further requirements on labels.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: In, NotIn, Exists or DoesNotExist.
                                        type: string
                                      values:
                                        description: The values for In and NotIn.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must have exactly these values.
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            weight:
                              description: From 0 to 100.
                              format: int32
                              type: integer
                          required:
                          - weight
                          - matchSelector
                          type: object
                        type: array
                    type: object
                  scatterStrategy:
                    description: Labels whose pods are spread evenly over the upgrade. The value * stands for each value.
                    items:
                      description: A label whose pods are spread evenly over a rollout.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        value:
                          description: The label's value.
                          type: string
                      required:
                      - key
                      - value
                      type: object
                    type: array
                  selector:
                    description: Only these pods are upgraded. Use this or partition.
                    properties:
                      matchExpressions:
                        description: Further requirements on labels.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  type:
                    description: RollingUpdate (the default), or NotUpdate to leave running pods alone.
                    type: string
                type: object
              volumes:
                description: Volumes for the injected containers. A pod's own volume of the same name wins.
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller has counted.
            properties:
              collisionCount:
                description: How often a revision's name was taken. It goes into the next name.
                format: int32
                type: integer
              conditions:
                description: Whether the upgrade is complete, what it waits for, and which pods it cannot reach.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When the condition was last renewed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, in one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Which aspect this is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              driftedPods:
                description: Matched pods with earlier volumes, pull secrets or init containers. They must be recreated.
                format: int32
                type: integer
              latestRevision:
                description: The ControllerRevision that holds the present spec.
                type: string
              matchedPods:
                description: Pods that are selected and have the sidecars.
                format: int32
                type: integer
              notInjectedPods:
                description: Pods that are selected but lack the sidecars. The condition Injected says why.
                format: int32
                type: integer
              notUpgradablePods:
                description: Matched pods whose sidecars differ in more than their images. They must be recreated.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              readyPods:
                description: Matched pods that are ready, with no upgrade under way.
                format: int32
                type: integer
              rollout:
                description: How the rollout stands, if a rollout policy applies.
                properties:
                  bakeEnds:
                    description: When the stage's pods will have baked, if they stay ready.
                    format: date-time
                    type: string
                  cause:
                    description: 'Why the revision has failed: Crashing, OutOfMemory, ImagePull, NotReady, Check or Aborted.'
                    type: string
                  goodRevision:
                    description: The name of the revision that last passed.
                    type: string
                  message:
                    description: Why the rollout has failed or was skipped, for people.
                    type: string
                  phase:
                    description: Running, Skipped, Passed, RolledBack or Halted.
                    type: string
                  policy:
                    description: The policy that applies, as KIND/NAME. It is left out if the policy has gone.
                    type: string
                  request:
                    description: The last value of the annotation refit.dev/request that was acted on or ignored.
                    type: string
                  revision:
                    description: The hash of the template's revision, by which a request names it.
                    type: string
                  stage:
                    description: The stage that the rollout is at, or failed at. The first is 1.
                    format: int32
                    type: integer
                  stages:
                    description: How many stages the policy has, including an implied last one.
                    format: int32
                    type: integer
                  window:
                    description: How many pods may have the revision for now.
                    format: int32
                    type: integer
                type: object
              updatedPods:
                description: Matched pods that have the latest sidecars.
                format: int32
                type: integer
              updatedReadyPods:
                description: Pods that are both updated and ready.
                format: int32
                type: integer
              waiting:
                description: What the rollout waits for, with causes before their consequences. The condition Waiting says it in words.
                items:
                  description: One reason to wait, and what it concerns.
                  properties:
                    count:
                      description: How many pods, PVCs or subsets it concerns.
                      format: int32
                      type: integer
                    reason:
                      description: The reason, in one word for programs.
                      type: string
                    subjects:
                      description: The first five of them.
                      items:
                        description: A pod, PVC or subset that is waited for.
                        properties:
                          detail:
                            description: The name of the budget, the image, the hook's label or finalizer, or the annotation that the reason is about. For other reasons, words for people.
                            type: string
                          name:
                            description: Its name. It is left out where the reason concerns the whole object.
                            type: string
                          namespace:
                            description: Its namespace, if the object that waits has none.
                            type: string
                          node:
                            description: The node of a DaemonSet's or a BroadcastJob's pod.
                            type: string
                        type: object
                      type: array
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.matchedPods
      name: MATCHED
      type: integer
    - jsonPath: .status.updatedPods
      name: UPDATED
      type: integer
    - jsonPath: .status.readyPods
      name: READY
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Injects containers into pods, and upgrades them in place.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods get which sidecars, and how those are upgraded.
            properties:
              containers:
                description: Containers to inject. None can be added later.
                items:
                  description: A container as in a pod, with these further fields.
                  properties:
                    podInjectPolicy:
                      description: BeforeAppContainer or AfterAppContainer. Defaults to the first, or for init containers to the second.
                      type: string
                    resourcesPolicy:
                      description: Sizes the sidecar by the pod's own containers, once, when the pod is created.
                      properties:
                        resourcesExpr:
                          description: Expressions such as max(cpu*25%, 100m).
                          properties:
                            limits:
                              description: From the targets' limits. If a target has none, the sidecar gets none.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                            requests:
                              description: From the targets' requests.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                          type: object
                        targetContainersMode:
                          description: 'How the targets'' values are combined: sum or max.'
                          enum:
                          - sum
                          - max
                          type: string
                        targetContainersNameRegex:
                          description: The containers and native sidecars to go by. Defaults to all.
                          type: string
                      required:
                      - targetContainersMode
                      - resourcesExpr
                      type: object
                    shareVolumeDevicePolicy:
                      description: Whether the sidecar also gets the block devices of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    shareVolumePolicy:
                      description: Whether the sidecar also gets the mounts of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    transferEnv:
                      description: Environment variables to copy from the pod's own containers.
                      items:
                        description: Variables of one container. What is missing is skipped.
                        properties:
                          envName:
                            description: One variable.
                            type: string
                          envNames:
                            description: Several variables.
                            items:
                              type: string
                            type: array
                          sourceContainerName:
                            description: The container to copy from.
                            type: string
                          sourceContainerNameFrom:
                            description: Takes the container's name from the pod instead.
                            properties:
                              fieldRef:
                                description: A label or annotation of the pod.
                                properties:
                                  apiVersion:
                                    description: Only v1.
                                    type: string
                                  fieldPath:
                                    description: Either metadata.labels['key'] or metadata.annotations['key'].
                                    type: string
                                required:
                                - fieldPath
                                type: object
                            type: object
                        type: object
                      type: array
                    upgradeStrategy:
                      description: How the sidecar gets a new image.
                      properties:
                        hotUpgradeEmptyImage:
                          description: 'For HotUpgrade: an image that does nothing, for the container that is not in use.'
                          type: string
                        upgradeType:
                          description: ColdUpgrade (the default) restarts it. HotUpgrade starts the new one beside the old.
                          type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              customVersion:
                description: Your own name for the latest revision, by which it can be pinned.
                type: string
              imagePullSecrets:
                description: Added to the pod's own.
                items:
                  description: A Secret in the pod's namespace.
                  properties:
                    name:
                      description: The Secret's name.
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              initContainers:
                description: Init containers to inject. Those with restartPolicy Always are upgraded in place too.
                items:
                  description: A container as in a pod, with these further fields.
                  properties:
                    podInjectPolicy:
                      description: BeforeAppContainer or AfterAppContainer. Defaults to the first, or for init containers to the second.
                      type: string
                    resourcesPolicy:
                      description: Sizes the sidecar by the pod's own containers, once, when the pod is created.
                      properties:
                        resourcesExpr:
                          description: Expressions such as max(cpu*25%, 100m).
                          properties:
                            limits:
                              description: From the targets' limits. If a target has none, the sidecar gets none.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                            requests:
                              description: From the targets' requests.
                              properties:
                                cpu:
                                  description: An expression in the variable cpu.
                                  type: string
                                memory:
                                  description: An expression in the variable memory.
                                  type: string
                              type: object
                          type: object
                        targetContainersMode:
                          description: 'How the targets'' values are combined: sum or max.'
                          enum:
                          - sum
                          - max
                          type: string
                        targetContainersNameRegex:
                          description: The containers and native sidecars to go by. Defaults to all.
                          type: string
                      required:
                      - targetContainersMode
                      - resourcesExpr
                      type: object
                    shareVolumeDevicePolicy:
                      description: Whether the sidecar also gets the block devices of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    shareVolumePolicy:
                      description: Whether the sidecar also gets the mounts of the pod's own containers.
                      properties:
                        type:
                          description: Either enabled or disabled (the default).
                          type: string
                      type: object
                    transferEnv:
                      description: Environment variables to copy from the pod's own containers.
                      items:
                        description: Variables of one container. What is missing is skipped.
                        properties:
                          envName:
                            description: One variable.
                            type: string
                          envNames:
                            description: Several variables.
                            items:
                              type: string
                            type: array
                          sourceContainerName:
                            description: The container to copy from.
                            type: string
                          sourceContainerNameFrom:
                            description: Takes the container's name from the pod instead.
                            properties:
                              fieldRef:
                                description: A label or annotation of the pod.
                                properties:
                                  apiVersion:
                                    description: Only v1.
                                    type: string
                                  fieldPath:
                                    description: Either metadata.labels['key'] or metadata.annotations['key'].
                                    type: string
                                required:
                                - fieldPath
                                type: object
                            type: object
                        type: object
                      type: array
                    upgradeStrategy:
                      description: How the sidecar gets a new image.
                      properties:
                        hotUpgradeEmptyImage:
                          description: 'For HotUpgrade: an image that does nothing, for the container that is not in use.'
                          type: string
                        upgradeType:
                          description: ColdUpgrade (the default) restarts it. HotUpgrade starts the new one beside the old.
                          type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              injectionStrategy:
                description: What new pods get.
                properties:
                  paused:
                    description: New pods get nothing. Upgrades go on.
                    type: boolean
                  revision:
                    description: A revision to inject instead of the latest.
                    properties:
                      customVersion:
                        description: The newest revision with this custom version.
                        type: string
                      policy:
                        description: Always (the default), or Partial to inject the latest where the update strategy would upgrade.
                        enum:
                        - Always
                        - Partial
                        type: string
                      revisionName:
                        description: The ControllerRevision of this name. It wins over customVersion.
                        type: string
                    type: object
                type: object
              namespace:
                description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.namespaceSelector.matchLabels[kubernetes.io/metadata.name].'
                x-kubernetes-preserve-unknown-fields: true
              namespaceSelector:
                description: The labels of the namespaces to inject in. All if unset.
                properties:
                  matchExpressions:
                    description: Further requirements on labels.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              patchPodMetadata:
                description: Annotations to put on the pods. Their keys must be allowed in kruise-configuration.
                items:
                  description: Some annotations, and what happens where the pod has them already.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: The keys and values.
                      type: object
                    patchPolicy:
                      description: Retain (the default), Overwrite or MergePatchJson.
                      type: string
                  type: object
                type: array
              revisionHistoryLimit:
                description: How many revisions are kept, including the latest. Those in use always stay. Defaults to 10.
                format: int32
                type: integer
              selector:
                description: The labels of the pods to inject.
                properties:
                  matchExpressions:
                    description: Further requirements on labels.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              updateStrategy:
                description: How running pods get new sidecar images.
                properties:
                  maxUnavailable:
                    description: 'How many pods an upgrade may make unavailable: a count, or a percentage rounded up. Defaults to 1.'
                    x-kubernetes-int-or-string: true
                  partition:
                    description: 'How many pods stay old: a count, or a percentage rounded up. Defaults to 0.'
                    x-kubernetes-int-or-string: true
                  paused:
                    description: Starts no further upgrades. Injection goes on.
                    type: boolean
                  priorityStrategy:
                    description: Which pods are updated first. Use one of the two lists.
                    properties:
                      orderPriority:
                        description: Groups pods by the first of these label keys that they have, earlier keys first. Within a group, the larger number at the end of the label's value goes first. Pods with none of the keys go before all.
                        items:
                          description: Orders pods by one label.
                          properties:
                            orderedKey:
                              description: The label's key.
                              type: string
                          required:
                          - orderedKey
                          type: object
                        type: array
                      weightPriority:
                        description: The pod with the larger sum of matching weights goes first.
                        items:
                          description: Gives some pods a weight.
                          properties:
                            matchSelector:
                              description: The pods that get the weight.
                              properties:
                                matchExpressions:
                                  description: Further requirements on labels.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: In, NotIn, Exists or DoesNotExist.
                                        type: string
                                      values:
                                        description: The values for In and NotIn.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must have exactly these values.
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            weight:
                              description: From 0 to 100.
                              format: int32
                              type: integer
                          required:
                          - weight
                          - matchSelector
                          type: object
                        type: array
                    type: object
                  scatterStrategy:
                    description: Labels whose pods are spread evenly over the upgrade. The value * stands for each value.
                    items:
                      description: A label whose pods are spread evenly over a rollout.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        value:
                          description: The label's value.
                          type: string
                      required:
                      - key
                      - value
                      type: object
                    type: array
                  selector:
                    description: Only these pods are upgraded. Use this or partition.
                    properties:
                      matchExpressions:
                        description: Further requirements on labels.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  type:
                    description: RollingUpdate (the default), or NotUpdate to leave running pods alone.
                    type: string
                type: object
              volumes:
                description: Volumes for the injected containers. A pod's own volume of the same name wins.
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller has counted.
            properties:
              collisionCount:
                description: How often a revision's name was taken. It goes into the next name.
                format: int32
                type: integer
              conditions:
                description: Whether the upgrade is complete, what it waits for, and which pods it cannot reach.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When the condition was last renewed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, in one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Which aspect this is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              driftedPods:
                description: Matched pods with earlier volumes, pull secrets or init containers. They must be recreated.
                format: int32
                type: integer
              latestRevision:
                description: The ControllerRevision that holds the present spec.
                type: string
              matchedPods:
                description: Pods that are selected and have the sidecars.
                format: int32
                type: integer
              notInjectedPods:
                description: Pods that are selected but lack the sidecars. The condition Injected says why.
                format: int32
                type: integer
              notUpgradablePods:
                description: Matched pods whose sidecars differ in more than their images. They must be recreated.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              readyPods:
                description: Matched pods that are ready, with no upgrade under way.
                format: int32
                type: integer
              rollout:
                description: How the rollout stands, if a rollout policy applies.
                properties:
                  bakeEnds:
                    description: When the stage's pods will have baked, if they stay ready.
                    format: date-time
                    type: string
                  cause:
                    description: 'Why the revision has failed: Crashing, OutOfMemory, ImagePull, NotReady, Check or Aborted.'
                    type: string
                  goodRevision:
                    description: The name of the revision that last passed.
                    type: string
                  message:
                    description: Why the rollout has failed or was skipped, for people.
                    type: string
                  phase:
                    description: Running, Skipped, Passed, RolledBack or Halted.
                    type: string
                  policy:
                    description: The policy that applies, as KIND/NAME. It is left out if the policy has gone.
                    type: string
                  request:
                    description: The last value of the annotation refit.dev/request that was acted on or ignored.
                    type: string
                  revision:
                    description: The hash of the template's revision, by which a request names it.
                    type: string
                  stage:
                    description: The stage that the rollout is at, or failed at. The first is 1.
                    format: int32
                    type: integer
                  stages:
                    description: How many stages the policy has, including an implied last one.
                    format: int32
                    type: integer
                  window:
                    description: How many pods may have the revision for now.
                    format: int32
                    type: integer
                type: object
              updatedPods:
                description: Matched pods that have the latest sidecars.
                format: int32
                type: integer
              updatedReadyPods:
                description: Pods that are both updated and ready.
                format: int32
                type: integer
              waiting:
                description: What the rollout waits for, with causes before their consequences. The condition Waiting says it in words.
                items:
                  description: One reason to wait, and what it concerns.
                  properties:
                    count:
                      description: How many pods, PVCs or subsets it concerns.
                      format: int32
                      type: integer
                    reason:
                      description: The reason, in one word for programs.
                      type: string
                    subjects:
                      description: The first five of them.
                      items:
                        description: A pod, PVC or subset that is waited for.
                        properties:
                          detail:
                            description: The name of the budget, the image, the hook's label or finalizer, or the annotation that the reason is about. For other reasons, words for people.
                            type: string
                          name:
                            description: Its name. It is left out where the reason concerns the whole object.
                            type: string
                          namespace:
                            description: Its namespace, if the object that waits has none.
                            type: string
                          node:
                            description: The node of a DaemonSet's or a BroadcastJob's pod.
                            type: string
                        type: object
                      type: array
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
