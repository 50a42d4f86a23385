apiVersion: apps/v1
kind: Deployment
metadata: {name: seatrial-service}
spec:
  replicas: 2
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
          envFrom: [{configMapRef: {name: seatrial}}, {secretRef: {name: seatrial}}]
          ports: [{name: http, containerPort: 8400}]
          readinessProbe: {httpGet: {path: /healthz, port: http}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: state, mountPath: /state}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: state, emptyDir: {}}, {name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: seatrial}
spec:
  selector: {app: seatrial, part: service}
  ports: [{name: http, port: 8400, targetPort: http}]
