# Reports the disk usage of every Linux node, a tenth of the nodes at a time, and goes on if a node fails.
apiVersion: apps.kruise.io/v1beta1
kind: BroadcastJob
metadata:
  name: disk-usage
spec:
  parallelism: 10%
  failurePolicy: {type: Continue}
  completionPolicy:
    activeDeadlineSeconds: 1800
    ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: df
          image: busybox:1.37
          command: [df, -h, /]
