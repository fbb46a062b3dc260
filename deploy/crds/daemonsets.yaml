# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: daemonsets.apps.kruise.io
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
    kind: DaemonSet
    listKind: DaemonSetList
    plural: daemonsets
    shortNames:
    - daemon
    - ads
    singular: daemonset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desiredNumberScheduled
      name: DESIRED
      type: integer
    - jsonPath: .status.currentNumberScheduled
      name: CURRENT
      type: integer
    - jsonPath: .status.numberReady
      name: READY
      type: integer
    - jsonPath: .status.updatedNumberScheduled
      name: UP-TO-DATE
      type: integer
    - jsonPath: .status.numberAvailable
      name: AVAILABLE
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .spec.template.spec.containers[*].name
      name: CONTAINERS
      priority: 1
      type: string
    - jsonPath: .spec.template.spec.containers[*].image
      name: IMAGES
      priority: 1
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs one pod on each eligible node, and updates them node by node under your control.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The pod to run on each node, and how to update it.
            properties:
              burstReplicas:
                description: 'The most pods to create, delete or update in one step: a count, or a percentage of the eligible nodes rounded down, and at least 1. Defaults to 250.'
                x-kubernetes-int-or-string: true
              lifecycle:
                description: Lets your own controller hold a pod before it is deleted. This kind has only the preDelete hook.
                properties:
                  inPlaceUpdate:
                    description: A pod is not updated in place while it has any of these, and is not available afterwards until it has them all again.
                    properties:
                      finalizersHandler:
                        description: Pod finalizers.
                        items:
                          type: string
                        type: array
                      labelsHandler:
                        additionalProperties:
                          type: string
                        description: Pod labels, each with the value that counts.
                        type: object
                      markPodNotReady:
                        description: Makes the pod unready, and so takes it out of its Services, while it waits at this hook.
                        type: boolean
                    type: object
                  preDelete:
                    description: The controller does not delete a pod while it has any of these.
                    properties:
                      finalizersHandler:
                        description: Pod finalizers.
                        items:
                          type: string
                        type: array
                      labelsHandler:
                        additionalProperties:
                          type: string
                        description: Pod labels, each with the value that counts.
                        type: object
                      markPodNotReady:
                        description: Makes the pod unready, and so takes it out of its Services, while it waits at this hook.
                        type: boolean
                    type: object
                  preNormal:
                    description: A new pod is not available until it has all of these labels and finalizers.
                    properties:
                      finalizersHandler:
                        description: Pod finalizers.
                        items:
                          type: string
                        type: array
                      labelsHandler:
                        additionalProperties:
                          type: string
                        description: Pod labels, each with the value that counts.
                        type: object
                      markPodNotReady:
                        description: Makes the pod unready, and so takes it out of its Services, while it waits at this hook.
                        type: boolean
                    type: object
                type: object
              minReadySeconds:
                description: How long a pod must be ready before it counts as available.
                format: int32
                type: integer
              revisionHistoryLimit:
                description: How many unused revisions to keep. Defaults to 10.
                format: int32
                type: integer
              scaleStrategy:
                description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                x-kubernetes-preserve-unknown-fields: true
              selector:
                description: The labels of this set's pods. It must match the template, and cannot be changed.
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
              template:
                description: The pods to create. Its node selector, node affinity and tolerations decide which nodes get one.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                description: How pods follow a change of the template.
                properties:
                  rollingUpdate:
                    description: The pace and reach of a rolling update.
                    properties:
                      maxSurge:
                        description: 'How many nodes may run the new pod beside the old one: a count, or a percentage of the eligible nodes rounded up. Use this or maxUnavailable.'
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: 'How many nodes may be without an available pod: a count, or a percentage of the eligible nodes rounded up. Defaults to 1, or to 0 with maxSurge.'
                        x-kubernetes-int-or-string: true
                      partition:
                        description: 'How many pods stay at an old revision: a count, or a percentage of the eligible nodes rounded down.'
                        x-kubernetes-int-or-string: true
                      paused:
                        description: Starts no further updates. New nodes still get a pod.
                        type: boolean
                      rollingUpdateType:
                        description: Standard (the default) replaces pods. InPlaceIfPossible updates them in place where it can.
                        type: string
                      selector:
                        description: Updates only the nodes with these labels.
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
                    type: object
                  type:
                    description: RollingUpdate (the default), or OnDelete to update only pods that you delete.
                    type: string
                type: object
            required:
            - selector
            - template
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller last observed. The counters count nodes.
            properties:
              collisionCount:
                description: How often a revision's name was already taken.
                format: int32
                type: integer
              conditions:
                description: Whether the set is ready, and which nodes a rollout waits for.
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
              currentNumberScheduled:
                description: Nodes that should have a pod and do.
                format: int32
                type: integer
              daemonSetHash:
                description: The hash of the present template's revision.
                type: string
              desiredNumberScheduled:
                description: Nodes that should have a pod.
                format: int32
                type: integer
              numberAvailable:
                description: Nodes whose pod has been ready for minReadySeconds.
                format: int32
                type: integer
              numberMisscheduled:
                description: Nodes that have a pod but would not get one now.
                format: int32
                type: integer
              numberReady:
                description: Nodes whose pod is ready.
                format: int32
                type: integer
              numberUnavailable:
                description: Nodes that should have an available pod and do not.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              rollout:
                description: How the rollout stands, if a RolloutPolicy or ClusterRolloutPolicy applies.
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
              updatedNumberScheduled:
                description: Nodes whose pod has the present template.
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
    - jsonPath: .status.desiredNumberScheduled
      name: DESIRED
      type: integer
    - jsonPath: .status.currentNumberScheduled
      name: CURRENT
      type: integer
    - jsonPath: .status.numberReady
      name: READY
      type: integer
    - jsonPath: .status.updatedNumberScheduled
      name: UP-TO-DATE
      type: integer
    - jsonPath: .status.numberAvailable
      name: AVAILABLE
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .spec.template.spec.containers[*].name
      name: CONTAINERS
      priority: 1
      type: string
    - jsonPath: .spec.template.spec.containers[*].image
      name: IMAGES
      priority: 1
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Runs one pod on each eligible node, and updates them node by node under your control.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The pod to run on each node, and how to update it.
            properties:
              burstReplicas:
                description: 'The most pods to create, delete or update in one step: a count, or a percentage of the eligible nodes rounded down, and at least 1. Defaults to 250.'
                x-kubernetes-int-or-string: true
              lifecycle:
                description: Lets your own controller hold a pod before it is deleted. This kind has only the preDelete hook.
                properties:
                  inPlaceUpdate:
                    description: A pod is not updated in place while it has any of these, and is not available afterwards until it has them all again.
                    properties:
                      finalizersHandler:
                        description: Pod finalizers.
                        items:
                          type: string
                        type: array
                      labelsHandler:
                        additionalProperties:
                          type: string
                        description: Pod labels, each with the value that counts.
                        type: object
                      markPodNotReady:
                        description: Makes the pod unready, and so takes it out of its Services, while it waits at this hook.
                        type: boolean
                    type: object
                  preDelete:
                    description: The controller does not delete a pod while it has any of these.
                    properties:
                      finalizersHandler:
                        description: Pod finalizers.
                        items:
                          type: string
                        type: array
                      labelsHandler:
                        additionalProperties:
                          type: string
                        description: Pod labels, each with the value that counts.
                        type: object
                      markPodNotReady:
                        description: Makes the pod unready, and so takes it out of its Services, while it waits at this hook.
                        type: boolean
                    type: object
                  preNormal:
                    description: A new pod is not available until it has all of these labels and finalizers.
                    properties:
                      finalizersHandler:
                        description: Pod finalizers.
                        items:
                          type: string
                        type: array
                      labelsHandler:
                        additionalProperties:
                          type: string
                        description: Pod labels, each with the value that counts.
                        type: object
                      markPodNotReady:
                        description: Makes the pod unready, and so takes it out of its Services, while it waits at this hook.
                        type: boolean
                    type: object
                type: object
              minReadySeconds:
                description: How long a pod must be ready before it counts as available.
                format: int32
                type: integer
              revisionHistoryLimit:
                description: How many unused revisions to keep. Defaults to 10.
                format: int32
                type: integer
              scaleStrategy:
                description: How pods are added.
                properties:
                  partitionedScaling:
                    description: Lets the partition hold back the creation of pods too, so that a new set reaches the nodes in stages.
                    type: boolean
                type: object
              selector:
                description: The labels of this set's pods. It must match the template, and cannot be changed.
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
              template:
                description: The pods to create. Its node selector, node affinity and tolerations decide which nodes get one.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                description: How pods follow a change of the template.
                properties:
                  rollingUpdate:
                    description: The pace and reach of a rolling update.
                    properties:
                      maxSurge:
                        description: 'How many nodes may run the new pod beside the old one: a count, or a percentage of the eligible nodes rounded up. Use this or maxUnavailable.'
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: 'How many nodes may be without an available pod: a count, or a percentage of the eligible nodes rounded up. Defaults to 1, or to 0 with maxSurge.'
                        x-kubernetes-int-or-string: true
                      partition:
                        description: 'How many pods stay at an old revision: a count, or a percentage of the eligible nodes rounded down.'
                        x-kubernetes-int-or-string: true
                      paused:
                        description: Starts no further updates. New nodes still get a pod.
                        type: boolean
                      rollingUpdateType:
                        description: Standard (the default) replaces pods. InPlaceIfPossible updates them in place where it can.
                        type: string
                      selector:
                        description: Updates only the nodes with these labels.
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
                    type: object
                  type:
                    description: RollingUpdate (the default), or OnDelete to update only pods that you delete.
                    type: string
                type: object
            required:
            - selector
            - template
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller last observed. The counters count nodes.
            properties:
              collisionCount:
                description: How often a revision's name was already taken.
                format: int32
                type: integer
              conditions:
                description: Whether the set is ready, and which nodes a rollout waits for.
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
              currentNumberScheduled:
                description: Nodes that should have a pod and do.
                format: int32
                type: integer
              desiredNumberScheduled:
                description: Nodes that should have a pod.
                format: int32
                type: integer
              numberAvailable:
                description: Nodes whose pod has been ready for minReadySeconds.
                format: int32
                type: integer
              numberMisscheduled:
                description: Nodes that have a pod but would not get one now.
                format: int32
                type: integer
              numberReady:
                description: Nodes whose pod is ready.
                format: int32
                type: integer
              numberUnavailable:
                description: Nodes that should have an available pod and do not.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              rollout:
                description: How the rollout stands, if a RolloutPolicy or ClusterRolloutPolicy applies.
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
              updateRevision:
                description: The hash of the present template's revision.
                type: string
              updatedNumberScheduled:
                description: Nodes whose pod has the present template.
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
