# Needs the feature gate SidecarTerminator. The Job completes although its proxy would run for ever.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        kubernetes.io/hostname: real-0
      containers:
        - name: main
          image: localhost:5000/app:1
          command: [sh, -c, "until wget -qO- 127.0.0.1; do sleep 1; done"]
        - name: proxy
          image: localhost:5000/app:1
          env:
            - {name: KRUISE_TERMINATE_SIDECAR_WHEN_JOB_EXIT, value: "true"}
