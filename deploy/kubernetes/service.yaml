apiVersion: apps/v1
kind: Deployment
metadata: {name: seatrial-service, namespace: seatrial}
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels: {app: seatrial, part: service}
  template:
    metadata:
      labels: {app: seatrial, part: service}
    spec:
      serviceAccountName: seatrial
      terminationGracePeriodSeconds: 40
      shareProcessNamespace: true # so that the processes which agents leave behind are reaped
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: service
          image: seatrial
          args: [serve, --host, 0.0.0.0]
          env: [{name: SEATRIAL_AGENT_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          envFrom: [{configMapRef: {name: seatrial}}, {secretRef: {name: seatrial}}]
          ports: [{name: http, containerPort: 8400}]
          # These ask for a page that needs no database. Without one the service must stay in reach for violations,
          # and a restart would only make it forget the rollouts that it can still roll back.
          readinessProbe: {httpGet: {path: /console.js, port: http}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /console.js, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 5, failureThreshold: 60}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: state, mountPath: /state}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: state, emptyDir: {}}, {name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: seatrial, namespace: seatrial}
spec:
  selector: {app: seatrial, part: service}
  ports: [{name: http, port: 8400, targetPort: http}]
