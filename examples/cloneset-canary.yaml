# A new template reaches one pod of four, until the partition is lowered. Each pod has a volume of its own,
# with which it returns after an eviction.
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: cache
spec:
  replicas: 4
  progressDeadlineSeconds: 600
  selector:
    matchLabels:
      app: cache
  template:
    metadata:
      labels:
        app: cache
    spec:
      containers:
        - name: redis
          image: redis:7.2
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
  updateStrategy:
    type: InPlaceIfPossible
    partition: 75%
    maxUnavailable: 1
