# Two pods run in zone a, and any more in zone b, with less CPU. Scaling down empties zone b first.
# The spread comes first, so that it covers the Deployment's very first pod.
apiVersion: apps.kruise.io/v1alpha1
kind: WorkloadSpread
metadata:
  name: web
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  subsets:
    - name: a
      maxReplicas: 2
      requiredNodeSelectorTerm:
        matchExpressions:
          - {key: topology.kubernetes.io/zone, operator: In, values: [a]}
    - name: b
      requiredNodeSelectorTerm:
        matchExpressions:
          - {key: topology.kubernetes.io/zone, operator: In, values: [b]}
      patch:
        spec:
          containers:
            - name: app
              resources:
                requests: {cpu: 50m}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx:1.27
          resources:
            requests: {cpu: 100m}
