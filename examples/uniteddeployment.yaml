# One CloneSet in each of three zones. Zone a gets half of the pods; b and c share the rest, c with less CPU.
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    cloneSetTemplate:
      metadata:
        labels: {app: web}
      spec:
        selector:
          matchLabels: {app: web}
        updateStrategy:
          type: InPlaceIfPossible
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: app
                image: nginx:1.27
                resources:
                  requests: {cpu: 100m}
  topology:
    subsets:
      - name: a
        replicas: 50%
        nodeSelectorTerm:
          matchExpressions:
            - {key: topology.kubernetes.io/zone, operator: In, values: [a]}
      - name: b
        nodeSelectorTerm:
          matchExpressions:
            - {key: topology.kubernetes.io/zone, operator: In, values: [b]}
      - name: c
        nodeSelectorTerm:
          matchExpressions:
            - {key: topology.kubernetes.io/zone, operator: In, values: [c]}
        patch:
          spec:
            containers:
              - name: app
                resources:
                  requests: {cpu: 50m}
