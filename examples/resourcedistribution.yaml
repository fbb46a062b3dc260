# Keeps one ConfigMap in every namespace that has the label `team`. Needs the gate ResourceDistributionGate.
apiVersion: apps.kruise.io/v1alpha1
kind: ResourceDistribution
metadata:
  name: proxy
spec:
  resource:
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: proxy
    data:
      HTTPS_PROXY: http://proxy.example.com:3128
  targets:
    namespaceLabelSelector:
      matchExpressions:
        - {key: team, operator: Exists}
