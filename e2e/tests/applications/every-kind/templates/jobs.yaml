apiVersion: apps.kruise.io/v1beta1
kind: ImagePullJob
metadata: {name: one}
spec:
  image: localhost:5000/app:1
  selector: {names: [real-0]}
---
apiVersion: apps.kruise.io/v1beta1
kind: ImageListPullJob
metadata: {name: several}
spec:
  images: ["localhost:5000/app:2"]
  selector: {names: [real-0]}
  completionPolicy: {type: Never}
---
apiVersion: apps.kruise.io/v1alpha1
kind: ContainerRecreateRequest
metadata: {name: restart}
spec:
  podName: target
  containers: [{name: app}]
---
apiVersion: apps.kruise.io/v1beta1
kind: BroadcastJob
metadata: {name: check}
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {kubernetes.io/hostname: real-0}
      containers: [{name: check, image: "localhost:5000/app:1", command: ["true"]}]
---
apiVersion: apps.kruise.io/v1beta1
kind: AdvancedCronJob
metadata: {name: yearly}
spec:
  schedule: "0 0 1 7 *"
  template:
    jobTemplate:
      spec:
        template:
          spec:
            restartPolicy: Never
            containers: [{name: check, image: "localhost:5000/app:1", command: ["true"]}]
---
apiVersion: apps.kruise.io/v1alpha1
kind: EphemeralJob
metadata: {name: look}
spec:
  selector:
    matchLabels: {app: target}
  template:
    ephemeralContainers: [{name: look, image: "localhost:5000/app:1", command: ["true"]}]
