# Pulls an image onto every Linux node, ten nodes at a time, and deletes itself five minutes after it has ended.
apiVersion: apps.kruise.io/v1beta1
kind: ImagePullJob
metadata:
  name: app-2
spec:
  image: localhost:5000/app:2
  selector:
    matchLabels:
      kubernetes.io/os: linux
  parallelism: 10
  pullPolicy:
    timeoutSeconds: 300
    backoffLimit: 3
  completionPolicy:
    type: Always
    activeDeadlineSeconds: 1200
    ttlSecondsAfterFinished: 300
---
# Keeps two images on the nodes that run a pod labelled app=web, now or later.
apiVersion: apps.kruise.io/v1beta1
kind: ImageListPullJob
metadata:
  name: web-images
spec:
  images:
    - localhost:5000/app:1
    - localhost:5000/app:2
  podSelector:
    matchLabels:
      app: web
  completionPolicy:
    type: Never
