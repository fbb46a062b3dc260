# Written by hack/generate; do not edit.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kruise-daemon
  namespace: "kruise-system"
  labels:
    control-plane: daemon
    app.kubernetes.io/name: refit
spec:
  selector:
    matchLabels:
      control-plane: daemon
  minReadySeconds: 3
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        control-plane: daemon
        app.kubernetes.io/name: refit
    spec:
      serviceAccountName: kruise-daemon
      priorityClassName: "refit-critical"
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 10
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
      containers:
        - name: daemon
          image: "localhost:5000/refit:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/kruise-daemon]
          args:
            - "--feature-gates=ImagePullJobGate=true"
            - --addr=:10221
            - --v=4
            - "--socket-file="
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: spec.nodeName
            - name: KRUISE_DAEMON_CONFIG_NS
              value: "kruise-daemon-config"
          ports:
            - name: metrics
              containerPort: 10221
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: "0"
              memory: "0"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsGroup: 0
            runAsNonRoot: false
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: runtime-socket
              mountPath: /hostvarrun
              readOnly: true
      volumes:
        - hostPath:
            path: /var/run
          name: runtime-socket
