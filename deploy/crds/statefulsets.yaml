# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: statefulsets.apps.kruise.io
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
    kind: StatefulSet
    listKind: StatefulSetList
    plural: statefulsets
    shortNames:
    - sts
    - asts
    singular: statefulset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: DESIRED
      type: integer
    - jsonPath: .status.replicas
      name: CURRENT
      type: integer
    - jsonPath: .status.updatedReplicas
      name: UPDATED
      type: integer
    - jsonPath: .status.readyReplicas
      name: READY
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
        description: Runs pods with stable names and claims, and can update many at once or in place.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The pods to run, and how to scale and update them.
            properties:
              lifecycle:
                description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                x-kubernetes-preserve-unknown-fields: true
              minReadySeconds:
                description: How long a pod must be ready before it counts as available. If the rolling update sets this too, the larger value holds.
                format: int32
                type: integer
              ordinals:
                description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                x-kubernetes-preserve-unknown-fields: true
              persistentVolumeClaimRetentionPolicy:
                description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                x-kubernetes-preserve-unknown-fields: true
              podManagementPolicy:
                description: OrderedReady (the default) handles one pod at a time, in order. Parallel does not wait.
                type: string
              replicas:
                description: How many pods to run, at most 1,000,000. Defaults to 1.
                format: int32
                type: integer
              reserveOrdinals:
                description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                x-kubernetes-preserve-unknown-fields: true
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
              serviceName:
                description: The headless Service under which the pods get their DNS names. It cannot be changed.
                type: string
              template:
                description: The pods to create.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                description: How pods follow a change of the template.
                properties:
                  rollingUpdate:
                    description: The pace and order of a rolling update.
                    properties:
                      inPlaceUpdateStrategy:
                        description: Settings for updates in place.
                        properties:
                          gracePeriodSeconds:
                            description: How long a pod is unready, and so out of its Services, before its containers are restarted.
                            format: int32
                            type: integer
                          imagePreDownloadMinUpdatedReadyPods:
                            description: How many pods must be updated and ready before images are pulled ahead. Defaults to 0.
                            format: int32
                            type: integer
                          imagePreDownloadParallelism:
                            description: How many nodes pull a new image ahead of the update at once. Defaults to 1.
                            x-kubernetes-int-or-string: true
                          imagePreDownloadTimeoutSeconds:
                            description: How long such a pull may take. Defaults to 300.
                            format: int32
                            type: integer
                        type: object
                      maxUnavailable:
                        description: 'How many pods may be down during an update: a count, or a percentage of replicas rounded down to at least 1. Defaults to 1. Under OrderedReady they go together and return in order.'
                        x-kubernetes-int-or-string: true
                      minReadySeconds:
                        description: How long a pod must be ready before it counts as available, at most 300.
                        format: int32
                        type: integer
                      partition:
                        description: How many pods stay at the old revision; those with the lowest ordinals, unless the update is unordered. Defaults to 0.
                        format: int32
                        type: integer
                      paused:
                        description: Starts no further updates. Scaling goes on.
                        type: boolean
                      podUpdatePolicy:
                        description: ReCreate (the default), InPlaceIfPossible or InPlaceOnly.
                        type: string
                      unorderedUpdate:
                        description: Updates pods by priority instead of from the highest ordinal down. Needs Parallel.
                        properties:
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
                        type: object
                    type: object
                  type:
                    description: RollingUpdate (the default), or OnDelete to update only pods that you delete.
                    type: string
                type: object
              volumeClaimTemplates:
                description: Claims that each ordinal gets for itself, as volumes of the same names.
                x-kubernetes-preserve-unknown-fields: true
              volumeClaimUpdateStrategy:
                description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                x-kubernetes-preserve-unknown-fields: true
            required:
            - selector
            - template
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller last observed.
            properties:
              availableReplicas:
                description: Pods that have been ready for minReadySeconds and wait at no lifecycle hook.
                format: int32
                type: integer
              collisionCount:
                description: How often a revision's name was already taken.
                format: int32
                type: integer
              conditions:
                description: Whether the set is ready, and what a rollout waits for.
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
              currentReplicas:
                description: Pods at the current revision.
                format: int32
                type: integer
              currentRevision:
                description: The revision that all pods had when a rollout last finished.
                type: string
              labelSelector:
                description: The selector as a string, for autoscalers.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: Pods that are ready.
                format: int32
                type: integer
              replicas:
                description: The set's pods, terminating ones included.
                format: int32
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
                description: The revision of the present template.
                type: string
              updatedAvailableReplicas:
                description: Available pods at the update revision.
                format: int32
                type: integer
              updatedReadyReplicas:
                description: Ready pods at the update revision.
                format: int32
                type: integer
              updatedReplicas:
                description: Pods at the update revision.
                format: int32
                type: integer
              volumeClaims:
                description: For each claim template, how far the claims have followed it.
                items:
                  description: The claims made from one claim template.
                  properties:
                    compatibleReadyReplicas:
                      description: Those of them that have the size they ask for.
                      format: int32
                      type: integer
                    compatibleReplicas:
                      description: Claims with the template's class and access modes that ask for at least its size.
                      format: int32
                      type: integer
                    volumeClaimName:
                      description: The claim template's name.
                      type: string
                  type: object
                type: array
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
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: DESIRED
      type: integer
    - jsonPath: .status.replicas
      name: CURRENT
      type: integer
    - jsonPath: .status.updatedReplicas
      name: UPDATED
      type: integer
    - jsonPath: .status.readyReplicas
      name: READY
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
        description: Runs pods with stable names and claims, and can update many at once or in place.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The pods to run, and how to scale and update them.
            properties:
              lifecycle:
                description: Points in a pod's life at which your own controller can hold it.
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
                description: How long a pod must be ready before it counts as available. If the rolling update sets this too, the larger value holds.
                format: int32
                type: integer
              ordinals:
                description: How pods are numbered.
                properties:
                  start:
                    description: The first ordinal. Anything but 0 needs feature gate StatefulSetStartOrdinal.
                    format: int32
                    type: integer
                type: object
              persistentVolumeClaimRetentionPolicy:
                description: What becomes of claims made from the claim templates.
                properties:
                  whenDeleted:
                    description: Retain (the default) or Delete, for when the set is deleted.
                    type: string
                  whenScaled:
                    description: Retain (the default) or Delete, for when an ordinal is scaled away or reserved.
                    type: string
                type: object
              podManagementPolicy:
                description: OrderedReady (the default) handles one pod at a time, in order. Parallel does not wait.
                type: string
              replicas:
                description: How many pods to run, at most 1,000,000. Defaults to 1.
                format: int32
                type: integer
              reserveOrdinals:
                description: 'Ordinals that get no pod: integers, or inclusive ranges such as "3-5". At most 5,000 entries.'
                items:
                  x-kubernetes-int-or-string: true
                type: array
              revisionHistoryLimit:
                description: How many unused revisions to keep. Defaults to 10.
                format: int32
                type: integer
              scaleStrategy:
                description: How pods are added.
                properties:
                  maxUnavailable:
                    description: 'No pods are added while this many are unavailable: a count, or a percentage of replicas rounded down to at least 1. Needs Parallel. Unset is no limit.'
                    x-kubernetes-int-or-string: true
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
              serviceName:
                description: The headless Service under which the pods get their DNS names. It cannot be changed.
                type: string
              template:
                description: The pods to create.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                description: How pods follow a change of the template.
                properties:
                  rollingUpdate:
                    description: The pace and order of a rolling update.
                    properties:
                      inPlaceUpdateStrategy:
                        description: Settings for updates in place.
                        properties:
                          gracePeriodSeconds:
                            description: How long a pod is unready, and so out of its Services, before its containers are restarted.
                            format: int32
                            type: integer
                          imagePreDownloadMinUpdatedReadyPods:
                            description: How many pods must be updated and ready before images are pulled ahead. Defaults to 0.
                            format: int32
                            type: integer
                          imagePreDownloadParallelism:
                            description: How many nodes pull a new image ahead of the update at once. Defaults to 1.
                            x-kubernetes-int-or-string: true
                          imagePreDownloadTimeoutSeconds:
                            description: How long such a pull may take. Defaults to 300.
                            format: int32
                            type: integer
                        type: object
                      maxUnavailable:
                        description: 'How many pods may be down during an update: a count, or a percentage of replicas rounded down to at least 1. Defaults to 1. Under OrderedReady they go together and return in order.'
                        x-kubernetes-int-or-string: true
                      minReadySeconds:
                        description: How long a pod must be ready before it counts as available, at most 300.
                        format: int32
                        type: integer
                      partition:
                        description: How many pods stay at the old revision; those with the lowest ordinals, unless the update is unordered. Defaults to 0.
                        format: int32
                        type: integer
                      paused:
                        description: Starts no further updates. Scaling goes on.
                        type: boolean
                      podUpdatePolicy:
                        description: ReCreate (the default), InPlaceIfPossible or InPlaceOnly.
                        type: string
                      unorderedUpdate:
                        description: Updates pods by priority instead of from the highest ordinal down. Needs Parallel.
                        properties:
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
                        type: object
                    type: object
                  type:
                    description: RollingUpdate (the default), or OnDelete to update only pods that you delete.
                    type: string
                type: object
              volumeClaimTemplates:
                description: Claims that each ordinal gets for itself, as volumes of the same names.
                x-kubernetes-preserve-unknown-fields: true
              volumeClaimUpdateStrategy:
                description: How existing claims follow their template.
                properties:
                  type:
                    description: OnDelete (the default) leaves them alone. OnPodRollingUpdate grows them as part of the rolling update, and needs feature gate StatefulSetAutoResizePVCGate.
                    type: string
                type: object
            required:
            - selector
            - template
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller last observed.
            properties:
              availableReplicas:
                description: Pods that have been ready for minReadySeconds and wait at no lifecycle hook.
                format: int32
                type: integer
              collisionCount:
                description: How often a revision's name was already taken.
                format: int32
                type: integer
              conditions:
                description: Whether the set is ready, and what a rollout waits for.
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
              currentReplicas:
                description: Pods at the current revision.
                format: int32
                type: integer
              currentRevision:
                description: The revision that all pods had when a rollout last finished.
                type: string
              labelSelector:
                description: The selector as a string, for autoscalers.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: Pods that are ready.
                format: int32
                type: integer
              replicas:
                description: The set's pods, terminating ones included.
                format: int32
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
                description: The revision of the present template.
                type: string
              updatedAvailableReplicas:
                description: Available pods at the update revision.
                format: int32
                type: integer
              updatedReadyReplicas:
                description: Ready pods at the update revision.
                format: int32
                type: integer
              updatedReplicas:
                description: Pods at the update revision.
                format: int32
                type: integer
              volumeClaims:
                description: For each claim template, how far the claims have followed it.
                items:
                  description: The claims made from one claim template.
                  properties:
                    compatibleReadyReplicas:
                      description: Those of them that have the size they ask for.
                      format: int32
                      type: integer
                    compatibleReplicas:
                      description: Claims with the template's class and access modes that ask for at least its size.
                      format: int32
                      type: integer
                    volumeClaimName:
                      description: The claim template's name.
                      type: string
                  type: object
                type: array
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
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
