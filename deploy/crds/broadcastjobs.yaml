# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: broadcastjobs.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: BroadcastJob
    listKind: BroadcastJobList
    plural: broadcastjobs
    shortNames:
    - bcj
    singular: broadcastjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desired
      name: DESIRED
      type: integer
    - jsonPath: .status.active
      name: ACTIVE
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEEDED
      type: integer
    - jsonPath: .status.failed
      name: FAILED
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.phase
      name: PHASE
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs a pod to completion on each node that the pod fits.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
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
          status:
            default:
              observedGeneration: 0
            description: How far the job has come. The counts are final once the job has ended.
            properties:
              active:
                description: Pods that have neither finished nor passed the restart limit.
                format: int32
                type: integer
              completionTime:
                description: When the job completed or failed.
                format: date-time
                type: string
              conditions:
                description: Whether the job has ended, and what it waits for until then.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastProbeTime:
                      description: When the condition was last checked. Only jobs that OpenKruise ended have this.
                      format: date-time
                      type: string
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
              desired:
                description: Nodes that the pod fits, or that already have their pod.
                format: int32
                type: integer
              failed:
                description: Pods that have failed, have passed the restart limit, or were stopped because the job failed.
                format: int32
                type: integer
              failedNodes:
                description: The nodes of the first 100 failed pods. Those whose pod was only stopped come last.
                items:
                  description: A node on which the job's pod has failed.
                  properties:
                    name:
                      description: The node.
                      type: string
                    pod:
                      description: The pod, which may have been deleted since.
                      type: string
                    reason:
                      description: PodFailed, RestartLimit, or Stopped for a pod that was active when the job failed.
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: One of running, paused, completed and failed.
                type: string
              startTime:
                description: When the controller first saw the job.
                format: date-time
                type: string
              succeeded:
                description: Pods that have succeeded.
                format: int32
                type: integer
              waiting:
                description: What the job waits for, with causes before their consequences. The condition Waiting says it in words.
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
    - jsonPath: .status.desired
      name: DESIRED
      type: integer
    - jsonPath: .status.active
      name: ACTIVE
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEEDED
      type: integer
    - jsonPath: .status.failed
      name: FAILED
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.phase
      name: PHASE
      type: string
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Runs a pod to completion on each node that the pod fits.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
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
          status:
            default:
              observedGeneration: 0
            description: How far the job has come. The counts are final once the job has ended.
            properties:
              active:
                description: Pods that have neither finished nor passed the restart limit.
                format: int32
                type: integer
              completionTime:
                description: When the job completed or failed.
                format: date-time
                type: string
              conditions:
                description: Whether the job has ended, and what it waits for until then.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastProbeTime:
                      description: When the condition was last checked. Only jobs that OpenKruise ended have this.
                      format: date-time
                      type: string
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
              desired:
                description: Nodes that the pod fits, or that already have their pod.
                format: int32
                type: integer
              failed:
                description: Pods that have failed, have passed the restart limit, or were stopped because the job failed.
                format: int32
                type: integer
              failedNodes:
                description: The nodes of the first 100 failed pods. Those whose pod was only stopped come last.
                items:
                  description: A node on which the job's pod has failed.
                  properties:
                    name:
                      description: The node.
                      type: string
                    pod:
                      description: The pod, which may have been deleted since.
                      type: string
                    reason:
                      description: PodFailed, RestartLimit, or Stopped for a pod that was active when the job failed.
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: One of running, paused, completed and failed.
                type: string
              startTime:
                description: When the controller first saw the job.
                format: date-time
                type: string
              succeeded:
                description: Pods that have succeeded.
                format: int32
                type: integer
              waiting:
                description: What the job waits for, with causes before their consequences. The condition Waiting says it in words.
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
