# Written by hack/generate; do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kruise-controller-manager
  namespace: "kruise-system"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      control-plane: controller-manager
---
apiVersion: v1
kind: Service
metadata:
  name: kruise-webhook-service
  namespace: "kruise-system"
spec:
  selector:
    control-plane: controller-manager
  ports:
    - port: 443
      targetPort: webhook-server
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kruise-controller-manager
  namespace: "kruise-system"
  labels:
    control-plane: controller-manager
    app.kubernetes.io/name: refit
spec:
  replicas: 2
  selector:
    matchLabels:
      control-plane: controller-manager
  minReadySeconds: 3
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 100%
  template:
    metadata:
      labels:
        control-plane: controller-manager
        app.kubernetes.io/name: refit
    spec:
      serviceAccountName: kruise-manager
      priorityClassName: "refit-critical"
      hostNetwork: false
      terminationGracePeriodSeconds: 30
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    control-plane: controller-manager
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    control-plane: controller-manager
      containers:
        - name: manager
          image: "localhost:5000/refit:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/manager]
          args:
            - "--feature-gates=ImagePullJobGate=true"
            - --leader-election-namespace=kruise-system
            - --metrics-addr=:8080
            - --health-probe-addr=:8000
            - --v=4
            - --logging-format=text
            - --sync-period=0
            - --rest-config-qps=0
            - --rest-config-burst=50
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: metadata.namespace
            - name: KRUISE_DAEMON_CONFIG_NS
              value: "kruise-daemon-config"
            - name: WEBHOOK_PORT
              value: "10250"
            - name: WEBHOOK_TIMEOUT_SECONDS
              value: "30"
          ports:
            - name: webhook-server
              containerPort: 10250
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8000
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
