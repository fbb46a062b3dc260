# A native StatefulSet with another apiVersion, and two settings that let a quarter of its pods roll at once.
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata:
  name: store
spec:
  replicas: 8
  serviceName: store
  podManagementPolicy: Parallel
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  selector:
    matchLabels:
      app: store
  template:
    metadata:
      labels:
        app: store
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
