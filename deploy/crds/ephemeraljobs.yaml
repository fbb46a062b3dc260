# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: ephemeraljobs.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: EphemeralJob
    listKind: EphemeralJobList
    plural: ephemeraljobs
    shortNames:
    - ejob
    singular: ephemeraljob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: STATUS
      type: string
    - jsonPath: .status.match
      name: MATCH
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEED
      type: integer
    - jsonPath: .status.failed
      name: FAILED
      type: integer
    - jsonPath: .status.running
      name: RUNNING
      type: integer
    - jsonPath: .status.waiting
      name: WAITING
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.waitingFor[0].reason
      name: WAITING-FOR
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs ephemeral containers in the pods that a selector matches.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The containers to run, and the pods to run them in.
            properties:
              activeDeadlineSeconds:
                description: The job fails this long after its start. Containers that run by then are not stopped.
                format: int64
                type: integer
              parallelism:
                description: In how many pods the containers may be starting or running at once. Defaults to 1.
                format: int32
                type: integer
              paused:
                description: While this is true, the job starts in no further pod and does not finish.
                type: boolean
              replicas:
                description: The most pods that the job runs in, oldest first. By default it runs in all that match.
                format: int32
                type: integer
              selector:
                description: Picks the pods in the job's namespace. It must not be empty, and cannot be changed.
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
                description: What is added to each pod. It cannot be changed.
                properties:
                  ephemeralContainers:
                    description: A list of ephemeral containers, as in a pod's spec.
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - ephemeralContainers
                type: object
              ttlSecondsAfterFinished:
                description: The job is deleted this long after it has finished. Defaults to 1800.
                format: int32
                type: integer
            required:
            - selector
            - template
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the job has come. The counters count pods.
            properties:
              completionTime:
                description: When the job succeeded or failed. From then on the counters are final.
                format: date-time
                type: string
              conditions:
                description: Ready, Stalled and Waiting describe the present. The others record what has happened, and stay true.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastProbeTime:
                      description: Only OpenKruise sets this time.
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
              failed:
                description: Pods in which one of the job's containers has failed.
                format: int32
                type: integer
              failedPods:
                description: The first 20 of the pods that have failed.
                items:
                  description: A pod in which the job has failed.
                  properties:
                    message:
                      description: Which container failed, and how.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                  type: object
                type: array
              match:
                description: 'The job''s targets: the pods that have its containers, or are to get them.'
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: Waiting, Running, Paused, Succeeded, Failed or Error.
                type: string
              running:
                description: Pods in which one of the job's containers runs.
                format: int32
                type: integer
              startTime:
                description: When the controller first saw the job.
                format: date-time
                type: string
              succeeded:
                description: Pods in which all of the job's containers have exited with 0.
                format: int32
                type: integer
              waiting:
                description: Pods that have the job's containers, but in which none of them runs yet.
                format: int32
                type: integer
              waitingFor:
                description: Why the job has not finished, with the main reason first.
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
