# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: clonesets.apps.kruise.io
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
    kind: CloneSet
    listKind: CloneSetList
    plural: clonesets
    shortNames:
    - clone
    singular: cloneset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: DESIRED
      type: integer
    - jsonPath: .status.updatedReplicas
      name: UPDATED
      type: integer
    - jsonPath: .status.updatedReadyReplicas
      name: UPDATED_READY
      type: integer
    - jsonPath: .status.updatedAvailableReplicas
      name: UPDATED_AVAILABLE
      type: integer
    - jsonPath: .status.readyReplicas
      name: READY
      type: integer
    - jsonPath: .status.replicas
      name: TOTAL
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
    - jsonPath: .status.labelSelector
      name: SELECTOR
      priority: 1
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs interchangeable pods, and can update them in place.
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
                description: How long a pod must be ready before it counts as available.
                format: int32
                type: integer
              progressDeadlineSeconds:
                description: How long a rollout may make no progress before condition Progressing turns False. It goes on all the same.
                format: int32
                type: integer
              replicas:
                description: How many pods to run, at most 1,000,000. Defaults to 1.
                format: int32
                type: integer
              revisionHistoryLimit:
                description: How many unused revisions to keep. Defaults to 10.
                format: int32
                type: integer
              scaleStrategy:
                description: How pods are added and removed.
                properties:
                  disablePVCReuse:
                    description: Deletes the claims of a pod that was evicted, failed or was deleted by hand, instead of passing them to its replacement.
                    type: boolean
                  enablePVCReuse:
                    description: 'Refused: it is a field of v1beta1; in v1alpha1 use spec.scaleStrategy.disablePVCReuse.'
                    x-kubernetes-preserve-unknown-fields: true
                  excludePreparingDelete:
                    description: 'Refused: it is a field of v1beta1; in v1alpha1 use metadata.labels[apps.kruise.io/cloneset-scaling-exclude-preparing-delete].'
                    x-kubernetes-preserve-unknown-fields: true
                  maxUnavailable:
                    description: 'No pods are added while this many are unavailable: a count, or a percentage of replicas rounded up. Unset is no limit.'
                    x-kubernetes-int-or-string: true
                  podsToDelete:
                    description: Pods to delete. They are replaced unless replicas is lowered too. Names leave the list once their pods are gone.
                    items:
                      type: string
                    type: array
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
                description: The pods to create.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                description: How pods follow a change of the template.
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
                  maxSurge:
                    description: 'How many extra pods an update may create: a count, or a percentage of replicas rounded up. The extra pods stay, and as many old ones are deleted. Defaults to 0.'
                    x-kubernetes-int-or-string: true
                  maxUnavailable:
                    description: 'How many pods may be unavailable during an update: a count, or a percentage of replicas, rounded down with maxSurge and up without. Defaults to 20%.'
                    x-kubernetes-int-or-string: true
                  partition:
                    description: 'How many pods stay at the old revision: a count, or a percentage of replicas rounded up. Defaults to 0.'
                    x-kubernetes-int-or-string: true
                  paused:
                    description: Starts no further updates. Scaling goes on.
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
                  rollingUpdate:
                    description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                    x-kubernetes-preserve-unknown-fields: true
                  scatterStrategy:
                    description: Labels whose pods are spread evenly over a rollout, instead of being updated together.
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
                  type:
                    description: ReCreate (the default), InPlaceIfPossible, InPlaceOnly, or OnDelete to update only pods that you delete.
                    type: string
                type: object
              volumeClaimTemplates:
                description: Claims that each pod gets for itself, as volumes of the same names.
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
              currentRevision:
                description: The revision that all pods had when a rollout last finished.
                type: string
              expectedUpdatedReplicas:
                description: How many pods the partition lets reach the update revision.
                format: int32
                type: integer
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
                description: Pods that are neither terminating nor finished.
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
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: DESIRED
      type: integer
    - jsonPath: .status.updatedReplicas
      name: UPDATED
      type: integer
    - jsonPath: .status.updatedReadyReplicas
      name: UPDATED_READY
      type: integer
    - jsonPath: .status.updatedAvailableReplicas
      name: UPDATED_AVAILABLE
      type: integer
    - jsonPath: .status.readyReplicas
      name: READY
      type: integer
    - jsonPath: .status.replicas
      name: TOTAL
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
    - jsonPath: .status.labelSelector
      name: SELECTOR
      priority: 1
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Runs interchangeable pods, and can update them in place.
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
                description: How long a pod must be ready before it counts as available.
                format: int32
                type: integer
              progressDeadlineSeconds:
                description: How long a rollout may make no progress before condition Progressing turns False. It goes on all the same.
                format: int32
                type: integer
              replicas:
                description: How many pods to run, at most 1,000,000. Defaults to 1.
                format: int32
                type: integer
              revisionHistoryLimit:
                description: How many unused revisions to keep. Defaults to 10.
                format: int32
                type: integer
              scaleStrategy:
                description: How pods are added and removed.
                properties:
                  disablePVCReuse:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.scaleStrategy.enablePVCReuse.'
                    x-kubernetes-preserve-unknown-fields: true
                  enablePVCReuse:
                    default: false
                    description: Passes the claims of a pod that was evicted, failed or was deleted by hand to its replacement, instead of deleting them. Off by default, unlike in v1alpha1.
                    type: boolean
                  excludePreparingDelete:
                    description: Replaces a pod as soon as it waits at the preDelete hook.
                    type: boolean
                  maxUnavailable:
                    description: 'No pods are added while this many are unavailable: a count, or a percentage of replicas rounded up. Unset is no limit.'
                    x-kubernetes-int-or-string: true
                  podsToDelete:
                    description: Pods to delete. They are replaced unless replicas is lowered too. Names leave the list once their pods are gone.
                    items:
                      type: string
                    type: array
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
                description: The pods to create.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              updateStrategy:
                description: How pods follow a change of the template.
                properties:
                  inPlaceUpdateStrategy:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.updateStrategy.rollingUpdate.inPlaceUpdateStrategy.'
                    x-kubernetes-preserve-unknown-fields: true
                  maxSurge:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.updateStrategy.rollingUpdate.maxSurge.'
                    x-kubernetes-preserve-unknown-fields: true
                  maxUnavailable:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.updateStrategy.rollingUpdate.maxUnavailable.'
                    x-kubernetes-preserve-unknown-fields: true
                  partition:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.updateStrategy.rollingUpdate.partition.'
                    x-kubernetes-preserve-unknown-fields: true
                  paused:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.updateStrategy.rollingUpdate.paused.'
                    x-kubernetes-preserve-unknown-fields: true
                  priorityStrategy:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.updateStrategy.rollingUpdate.priorityStrategy.'
                    x-kubernetes-preserve-unknown-fields: true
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
                      maxSurge:
                        description: 'How many extra pods an update may create: a count, or a percentage of replicas rounded up. The extra pods stay, and as many old ones are deleted. Defaults to 0.'
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: 'How many pods may be unavailable during an update: a count, or a percentage of replicas, rounded down with maxSurge and up without. Defaults to 20%.'
                        x-kubernetes-int-or-string: true
                      partition:
                        description: 'How many pods stay at the old revision: a count, or a percentage of replicas rounded up. Defaults to 0.'
                        x-kubernetes-int-or-string: true
                      paused:
                        description: Starts no further updates. Scaling goes on.
                        type: boolean
                      podUpdatePolicy:
                        description: ReCreate (the default), InPlaceIfPossible or InPlaceOnly.
                        type: string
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
                        description: Labels whose pods are spread evenly over a rollout, instead of being updated together.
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
                    type: object
                  scatterStrategy:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.updateStrategy.rollingUpdate.scatterStrategy.'
                    x-kubernetes-preserve-unknown-fields: true
                  type:
                    description: RollingUpdate (the default), or OnDelete to update only pods that you delete.
                    type: string
                type: object
              volumeClaimTemplates:
                description: Claims that each pod gets for itself, as volumes of the same names.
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
              currentRevision:
                description: The revision that all pods had when a rollout last finished.
                type: string
              expectedUpdatedReplicas:
                description: How many pods the partition lets reach the update revision.
                format: int32
                type: integer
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
                description: Pods that are neither terminating nor finished.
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
    served: false
    storage: false
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
