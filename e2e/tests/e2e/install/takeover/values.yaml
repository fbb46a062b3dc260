# What a team may have given OpenKruise's chart.
featureGates: ImagePullJobGate=true,ResourceDistributionGate=true,CloneSetPartitionRollback=true
manager:
  replicas: 1
  image: {repository: mirror.example/openkruise/kruise-manager, tag: v1.5.5}
helmHooks:
  image: {repository: mirror.example/openkruise/kruise-helm-hook, tag: v0.1.0}
webhookConfiguration:
  failurePolicy: {pods: Ignore}
