# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: podprobemarkers.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: PodProbeMarker
    listKind: PodProbeMarkerList
    plural: podprobemarkers
    singular: podprobemarker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matchedPods
      name: MATCHED
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: REASON
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs further probes in pods, and turns the results into conditions, labels and annotations.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods are probed, and what the results do to them.
            properties:
              probes:
                description: The probes that run in each of those pods. At most 32.
                items:
                  properties:
                    containerName:
                      description: The regular container or native sidecar to probe.
                      type: string
                    markerPolicy:
                      description: The labels and annotations that the pod has in each state.
                      items:
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations that are set in this state, and removed in any other.
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels that are set in this state, and removed in any other.
                            type: object
                          state:
                            description: Succeeded or Failed.
                            type: string
                        required:
                        - state
                        type: object
                      type: array
                    name:
                      description: A name that is unique in this marker, without '#'.
                      type: string
                    podConditionType:
                      description: The pod condition that is True while the probe succeeds. It can serve as a readiness gate.
                      type: string
                    probe:
                      description: What is run, and how often. Exactly one of exec, httpGet and tcpSocket must be set.
                      properties:
                        exec:
                          description: Runs a command in the container. Exit code 0 is a success.
                          properties:
                            command:
                              description: The program and its arguments. No shell is involved.
                              items:
                                type: string
                              type: array
                          type: object
                        failureThreshold:
                          description: How many failures in a row make the state Failed. Defaults to 1.
                          format: int64
                          type: integer
                        grpc:
                          description: Not supported. It is here so that stored objects stay valid.
                          properties:
                            port:
                              description: Unused.
                              format: int64
                              type: integer
                            service:
                              description: Unused.
                              type: string
                          required:
                          - port
                          type: object
                        httpGet:
                          description: Sends a GET request to the pod's IP. A status from 200 to 399 is a success.
                          properties:
                            host:
                              description: 'Must not be set: a probe reaches only its own pod.'
                              type: string
                            httpHeaders:
                              description: Further headers of the request.
                              items:
                                description: One header of a request.
                                properties:
                                  name:
                                    description: The header's name.
                                    type: string
                                  value:
                                    description: The header's value.
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              type: array
                            path:
                              description: The path and query. Defaults to /.
                              type: string
                            port:
                              description: A number, or the name of one of the container's ports.
                              x-kubernetes-int-or-string: true
                            scheme:
                              description: HTTP (the default) or HTTPS. Certificates are not verified.
                              type: string
                          required:
                          - port
                          type: object
                        initialDelaySeconds:
                          description: How long after the container's start the first run is. Defaults to 1.
                          format: int64
                          type: integer
                        periodSeconds:
                          description: The time from one run to the next. Defaults to 1.
                          format: int64
                          type: integer
                        successThreshold:
                          description: How many successes in a row make the state Succeeded. Defaults to 1.
                          format: int64
                          type: integer
                        tcpSocket:
                          description: Connects to the pod's IP. An accepted connection is a success.
                          properties:
                            host:
                              description: 'Must not be set: a probe reaches only its own pod.'
                              type: string
                            port:
                              description: A number, or the name of one of the container's ports.
                              x-kubernetes-int-or-string: true
                          required:
                          - port
                          type: object
                        terminationGracePeriodSeconds:
                          description: Has no effect, since these probes stop no container.
                          format: int64
                          type: integer
                        timeoutSeconds:
                          description: How long a run may take before it counts as failed. Defaults to 1.
                          format: int64
                          type: integer
                      type: object
                  required:
                  - name
                  - containerName
                  - probe
                  type: object
                type: array
              selector:
                description: The pods of this namespace to probe. It must not be empty, and cannot be changed.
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
            required:
            - selector
            - probes
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller last observed.
            properties:
              conditions:
                description: Ready is true while every probe runs in every matched pod, whatever its result. Stalled tells of a fault that only an edit can mend.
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
              matchedPods:
                description: The selected pods that are active, initialized and bound to a node.
                format: int32
                type: integer
              observedGeneration:
                description: The latest generation of the spec whose probes have been handed to the nodes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
