apiVersion: apps/v1
kind: Deployment
metadata: {name: seatrial-worker}
spec:
  replicas: 2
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
          envFrom: [{configMapRef: {name: seatrial}}, {secretRef: {name: seatrial}}]
          ports: [{name: http, containerPort: 8401}]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: state, mountPath: /state}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: state, emptyDir: {}}, {name: tmp, emptyDir: {}}]
