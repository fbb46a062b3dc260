# Takes the pod out of its Services for two seconds, then restarts its containers one after the other.
apiVersion: apps.kruise.io/v1alpha1
kind: ContainerRecreateRequest
metadata:
  name: restart-web
spec:
  podName: web
  containers:
    - name: app
    - name: proxy
  strategy:
    orderedRecreate: true
    unreadyGracePeriodSeconds: 2
    minStartedSeconds: 1
  activeDeadlineSeconds: 300
  ttlSecondsAfterFinished: 1800
