apiVersion: apps/v1
kind: Deployment
metadata: {name: seatrial-worker, namespace: seatrial}
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels: {app: seatrial, part: worker}
  template:
    metadata:
      labels: {app: seatrial, part: worker}
    spec:
      serviceAccountName: seatrial
      terminationGracePeriodSeconds: 40
      shareProcessNamespace: true # so that the processes which agents leave behind are reaped
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: seatrial
          args: [worker, --metrics, "0.0.0.0:8401"]
          env: [{name: SEATRIAL_AGENT_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          envFrom: [{configMapRef: {name: seatrial}}, {secretRef: {name: seatrial}}]
          ports: [{name: http, containerPort: 8401}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: state, mountPath: /state}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: state, emptyDir: {}}, {name: tmp, emptyDir: {}}]
