# A new template reaches one pod of four, until the partition is lowered. Each pod has a volume of its own.
apiVersion: apps.kruise.io/v1beta1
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
  scaleStrategy:
    # An evicted pod returns with its name and its volume.
    enablePVCReuse: true
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      podUpdatePolicy: InPlaceIfPossible
      partition: 75%
      maxUnavailable: 1
