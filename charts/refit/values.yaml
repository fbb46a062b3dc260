# The names are those of OpenKruise's chart, so its values files carry over.

# Turns single gates on or off and leaves the others as they are, as in `--set gates.CloneSetShortHash=true`.
# These win over featureGates. The roles follow the gates.
gates: {}
# Name=true,Other=false. Setting this replaces the default.
featureGates: ImagePullJobGate=true

crds:
  # false leaves the CRDs to you. Helm never deletes them either way.
  managed: true
  # true also serves the v1beta1 versions that OpenKruise 1.9 lacks, such as CloneSet's; false does not.
  # If unset, a first installation does not, and an upgrade keeps what the cluster serves.
  serveAllVersions: null
  # After a takeover, true moves the CRDs to the versions of OpenKruise 1.9. That ends the way back to an earlier release.
  upgradeVersions: false

installation:
  namespace: kruise-system
  createNamespace: true
  # API groups of other projects' workloads that budgets, spreads and PersistentPodStates may read, such as argoproj.io.
  # Under DeletionProtectionForCRDCascadingGate, also the groups of protected CRDs.
  # '*' is every group, Secrets included.
  roleListGroups: []
  # Groups of users who may read the managers' Lease, where `kubectl refit plan` finds the gates.
  gateReaderGroups: ["system:authenticated"]
  daemonSet:
    # Where pull secrets are copied for the node daemons.
    namespace: kruise-daemon-config
    createNamespace: true

takeover:
  # Replace OpenKruise even though the check finds objects that nothing would act on.
  ignoreUnserved: false

imagePullSecrets: []
serviceAccount:
  annotations: {}
# An existing PriorityClass for all pods. If empty, the chart makes refit-critical.
priorityClassName: ""
flowSchema:
  enabled: true

manager:
  replicas: 2
  # Also the image of the daemon.
  image:
    repository: localhost:5000/refit
    # If empty, the chart's appVersion.
    tag: ""
    pullPolicy: IfNotPresent
  log:
    level: "4"
  # text or json
  loggingFormat: ""
  webhook:
    # If unset, running managers keep their port. New ones get 10250, which private GKE leaves open, or 9876 on EKS
    # and with hostNetwork.
    port: null
    # Takes admission reviews only with the API server's client certificate. See docs/operations.md first.
    clientCertificate:
      # A ConfigMap in the managers' namespace with the certificate's authority, as ca.crt.
      authorityConfigMap: ""
      # The common names that are allowed. If empty, every certificate of that authority is.
      names: []
  networkPolicy:
    enabled: false
    # NetworkPolicy peers for the addresses that the API servers call from; required when enabled.
    webhookFrom: []
    # The peers that may read the metrics. If empty, all may.
    metricsFrom: []
  metrics:
    port: 8080
  healthProbe:
    port: 8000
  resyncPeriod: "0"
  restConfig:
    # 0 for no fixed rate.
    qps: 0
    burst: 50
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # Fields that replace those of the container's security context, also in the chart's Jobs.
  securityContext: {}
  hostNetwork: false
  nodeAffinity: {}
  nodeSelector: {}
  tolerations: []

daemon:
  log:
    level: "4"
  port: 10221
  # The folder on each node with the container runtime's socket, and the socket within it.
  socketLocation: /var/run
  socketFile: ""
  extraArgs: []
  extraEnvs: []
  resources:
    requests: {cpu: "0", memory: "0"}
    limits: {memory: 128Mi}
  # Fields that replace those of the container's security context, such as seLinuxOptions.
  securityContext: {}
  # The chart narrows these two to Linux nodes outside Fargate.
  nodeSelector: {}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
  credentialProvider:
    enable: false
    # Holds CredentialProviderPlugin.yaml.
    configmap: credential-provider-config
    # The folder on each node with the plugins; required when enabled.
    hostPath: ""
    awsCredentialsDir: ""

webhookConfiguration:
  timeoutSeconds: 30
  # Namespaces whose pods never wait for a manager, besides kube-system and Refit's own: such as the network plugin's.
  exemptNamespaces: []

externalCerts:
  # Added to the webhook configurations and the CRDs.
  annotations: {}
  certManager:
    # Has cert-manager fill the Secret, and turns on the gate EnableExternalCerts.
    enabled: false
    # An issuer that fills ca.crt. If empty, the chart makes a self-signed authority.
    issuerRef: {}

# Where the checks of rollout policies are answered. Without a URL, a policy with checks is refused.
rolloutChecks:
  prometheusUrl: ""
  # Secrets in the managers' namespace, with a bearer token under `token`, and with authorities under `ca.crt`.
  tokenSecret: ""
  caSecret: ""
  interval: 30s
  # true lets RolloutPolicies have checks too. Their authors can then read numbers from every namespace's series.
  allowNamespaced: false

monitoring:
  # The first two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

helmHooks:
  # Fail an installation whose webhooks the API server cannot reach.
  checkWebhooks: true
  # If empty, the manager's.
  image:
    repository: ""
    tag: ""
