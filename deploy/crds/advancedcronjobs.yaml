# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: advancedcronjobs.apps.kruise.io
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
    kind: AdvancedCronJob
    listKind: AdvancedCronJobList
    plural: advancedcronjobs
    shortNames:
    - acj
    singular: advancedcronjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: SCHEDULE
      type: string
    - jsonPath: .status.type
      name: TYPE
      type: string
    - jsonPath: .status.lastScheduleTime
      name: LASTSCHEDULETIME
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .spec.timeZone
      name: TIMEZONE
      priority: 1
      type: string
    - jsonPath: .status.nextScheduleTime
      name: NEXT
      priority: 1
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Creates a Job, a BroadcastJob or an ImageListPullJob on a schedule.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to run, and when.
            properties:
              concurrencyPolicy:
                description: What happens when a run is due while an earlier one has not finished. Allow (the default) starts it, Forbid holds it back, and Replace (the default for images) first deletes the earlier one.
                type: string
              failedJobsHistoryLimit:
                description: How many failed children are kept. Defaults to 1.
                format: int32
                type: integer
              paused:
                description: Starts no new runs. On resuming, the latest missed run starts.
                type: boolean
              schedule:
                description: Five cron fields (minute, hour, day, month, weekday), a word such as @daily, or @every and a duration.
                type: string
              startingDeadlineSeconds:
                description: A run that could not start within this many seconds of its time is skipped. Without it, a late run starts.
                format: int64
                type: integer
              successfulJobsHistoryLimit:
                description: How many successful children are kept. Defaults to 3.
                format: int32
                type: integer
              template:
                description: What each run creates. Exactly one template must be set. An edit applies to later runs.
                properties:
                  broadcastJobTemplate:
                    description: The metadata and the spec of a BroadcastJob.
                    properties:
                      metadata:
                        description: The labels and annotations of each child.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The pod to run, and when the job ends.
                        properties:
                          completionPolicy:
                            description: When the job ends.
                            properties:
                              activeDeadlineSeconds:
                                description: Fails the job this long after its start, and deletes the pods that are still active.
                                format: int64
                                type: integer
                              ttlSecondsAfterFinished:
                                description: Deletes the job and its pods this long after its end.
                                format: int32
                                type: integer
                              type:
                                description: Always (the default) ends the job once each node's pod has finished. Never keeps serving new nodes.
                                type: string
                            type: object
                          failurePolicy:
                            description: What happens when a pod fails.
                            properties:
                              restartLimit:
                                description: Under restartPolicy OnFailure, a pod has failed once its containers have restarted more often than this in total. Defaults to 0.
                                format: int32
                                type: integer
                              type:
                                description: FailFast (the default) fails the job. Continue goes on with the other nodes. Pause holds the job until the failed pod is deleted.
                                type: string
                            type: object
                          parallelism:
                            description: 'How many pods may be active at once: a number, or a percentage of the job''s nodes, rounded up. There is no limit by default, and 0 starts nothing.'
                            x-kubernetes-int-or-string: true
                          paused:
                            description: While this is true, no pod is created or deleted, and the job does not end.
                            type: boolean
                          template:
                            description: The pod to run on each node. Its restartPolicy must be Never or OnFailure. An edit affects only later pods.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                    type: object
                  imageListPullJobTemplate:
                    description: 'Refused: it is a field of v1beta1, not of v1alpha1.'
                    x-kubernetes-preserve-unknown-fields: true
                  jobTemplate:
                    description: The metadata and the spec of a Kubernetes Job.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              timeZone:
                description: The IANA zone in which the schedule is read, such as Europe/Berlin. Defaults to the manager's zone.
                type: string
            required:
            - schedule
            - template
            type: object
          status:
            default:
              observedGeneration: 0
            description: Which runs have started, and what the next one waits for.
            properties:
              active:
                description: The children that have not finished.
                items:
                  description: A reference to a child.
                  properties:
                    apiVersion:
                      description: The child's API version.
                      type: string
                    fieldPath:
                      description: Refit leaves this out, since the reference is to the whole child.
                      type: string
                    kind:
                      description: The child's kind.
                      type: string
                    name:
                      description: The child's name.
                      type: string
                    namespace:
                      description: The child's namespace.
                      type: string
                    resourceVersion:
                      description: Refit leaves this out, so that a child's progress causes no write.
                      type: string
                    uid:
                      description: The child's UID.
                      type: string
                  type: object
                type: array
              conditions:
                description: Ready, Stalled and Waiting.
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
              lastScheduleTime:
                description: The scheduled time of the latest run that has started. It never goes back.
                format: date-time
                type: string
              nextScheduleTime:
                description: When the next run is due. It is in the past while that run is held back, and absent during a pause.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              type:
                description: 'The kind of the children: Job, BroadcastJob or ImageListPullJob.'
                type: string
              waiting:
                description: What keeps runs from starting, causes first.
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
    - jsonPath: .spec.schedule
      name: SCHEDULE
      type: string
    - jsonPath: .status.type
      name: TYPE
      type: string
    - jsonPath: .status.lastScheduleTime
      name: LASTSCHEDULETIME
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .spec.timeZone
      name: TIMEZONE
      priority: 1
      type: string
    - jsonPath: .status.nextScheduleTime
      name: NEXT
      priority: 1
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Creates a Job, a BroadcastJob or an ImageListPullJob on a schedule.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to run, and when.
            properties:
              concurrencyPolicy:
                description: What happens when a run is due while an earlier one has not finished. Allow (the default) starts it, Forbid holds it back, and Replace (the default for images) first deletes the earlier one.
                type: string
              failedJobsHistoryLimit:
                description: How many failed children are kept. Defaults to 1.
                format: int32
                type: integer
              paused:
                description: Starts no new runs. On resuming, the latest missed run starts.
                type: boolean
              schedule:
                description: Five cron fields (minute, hour, day, month, weekday), a word such as @daily, or @every and a duration.
                type: string
              startingDeadlineSeconds:
                description: A run that could not start within this many seconds of its time is skipped. Without it, a late run starts.
                format: int64
                type: integer
              successfulJobsHistoryLimit:
                description: How many successful children are kept. Defaults to 3.
                format: int32
                type: integer
              template:
                description: What each run creates. Exactly one template must be set. An edit applies to later runs.
                properties:
                  broadcastJobTemplate:
                    description: The metadata and the spec of a BroadcastJob.
                    properties:
                      metadata:
                        description: The labels and annotations of each child.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The pod to run, and when the job ends.
                        properties:
                          completionPolicy:
                            description: When the job ends.
                            properties:
                              activeDeadlineSeconds:
                                description: Fails the job this long after its start, and deletes the pods that are still active.
                                format: int64
                                type: integer
                              ttlSecondsAfterFinished:
                                description: Deletes the job and its pods this long after its end.
                                format: int32
                                type: integer
                              type:
                                description: Always (the default) ends the job once each node's pod has finished. Never keeps serving new nodes.
                                type: string
                            type: object
                          failurePolicy:
                            description: What happens when a pod fails.
                            properties:
                              restartLimit:
                                description: Under restartPolicy OnFailure, a pod has failed once its containers have restarted more often than this in total. Defaults to 0.
                                format: int32
                                type: integer
                              type:
                                description: FailFast (the default) fails the job. Continue goes on with the other nodes. Pause holds the job until the failed pod is deleted.
                                type: string
                            type: object
                          parallelism:
                            description: 'How many pods may be active at once: a number, or a percentage of the job''s nodes, rounded up. There is no limit by default, and 0 starts nothing.'
                            x-kubernetes-int-or-string: true
                          paused:
                            description: While this is true, no pod is created or deleted, and the job does not end.
                            type: boolean
                          template:
                            description: The pod to run on each node. Its restartPolicy must be Never or OnFailure. An edit affects only later pods.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - template
                        type: object
                    type: object
                  imageListPullJobTemplate:
                    description: The metadata and the spec of an ImageListPullJob.
                    properties:
                      metadata:
                        description: The labels and annotations of each child.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: The images to pull, and where and how. The settings apply to each image by itself.
                        properties:
                          completionPolicy:
                            description: When the job ends.
                            properties:
                              activeDeadlineSeconds:
                                description: Ends the job this long after its start, and counts unfinished nodes as failed.
                                format: int64
                                type: integer
                              ttlSecondsAfterFinished:
                                description: Deletes the job this long after its end.
                                format: int32
                                type: integer
                              type:
                                description: Always (the default) ends once every node has succeeded or failed. Never keeps covering new nodes, and repeats each node's pull daily.
                                type: string
                            type: object
                          imagePullPolicy:
                            description: IfNotPresent (the default) skips nodes that have the image. Always asks the registry all the same.
                            type: string
                          images:
                            description: From 1 to 255 images, each with a tag or a digest.
                            items:
                              type: string
                            type: array
                          parallelism:
                            description: How many nodes pull an image at once. Defaults to 1; 0 pauses.
                            x-kubernetes-int-or-string: true
                          podSelector:
                            description: Pulls on the nodes that run a pod of this namespace with these labels.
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
                          pullPolicy:
                            description: How a pull is tried on each node.
                            properties:
                              backoffLimit:
                                description: How often a failed attempt is repeated. Defaults to 3.
                                format: int32
                                type: integer
                              timeoutSeconds:
                                description: How long one attempt may take. Defaults to 600.
                                format: int32
                                type: integer
                            type: object
                          pullSecrets:
                            description: The names of image pull secrets in this namespace.
                            items:
                              type: string
                            type: array
                          sandboxConfig:
                            description: Passed to the container runtime with each pull, as a pod's would be.
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations for the runtime.
                                type: object
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels for the runtime.
                                type: object
                            type: object
                          selector:
                            description: 'Pulls on these nodes: give names or labels. Without this and podSelector, on all nodes.'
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
                              names:
                                description: The nodes' names.
                                items:
                                  type: string
                                type: array
                            type: object
                        required:
                        - images
                        type: object
                    type: object
                  jobTemplate:
                    description: The metadata and the spec of a Kubernetes Job.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              timeZone:
                description: The IANA zone in which the schedule is read, such as Europe/Berlin. Defaults to the manager's zone.
                type: string
            required:
            - schedule
            - template
            type: object
          status:
            default:
              observedGeneration: 0
            description: Which runs have started, and what the next one waits for.
            properties:
              active:
                description: The children that have not finished.
                items:
                  description: A reference to a child.
                  properties:
                    apiVersion:
                      description: The child's API version.
                      type: string
                    fieldPath:
                      description: Refit leaves this out, since the reference is to the whole child.
                      type: string
                    kind:
                      description: The child's kind.
                      type: string
                    name:
                      description: The child's name.
                      type: string
                    namespace:
                      description: The child's namespace.
                      type: string
                    resourceVersion:
                      description: Refit leaves this out, so that a child's progress causes no write.
                      type: string
                    uid:
                      description: The child's UID.
                      type: string
                  type: object
                type: array
              conditions:
                description: Ready, Stalled and Waiting.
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
              lastScheduleTime:
                description: The scheduled time of the latest run that has started. It never goes back.
                format: date-time
                type: string
              nextScheduleTime:
                description: When the next run is due. It is in the past while that run is held back, and absent during a pause.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              type:
                description: 'The kind of the children: Job, BroadcastJob or ImageListPullJob.'
                type: string
              waiting:
                description: What keeps runs from starting, causes first.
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
