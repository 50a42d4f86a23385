# For Argo Rollouts 1.8 or later. Seatrial's file has `router: {external: argo}`, and the same weights as its stages.
# Start Seatrial's rollout first, and then change the pod template. The first revision that is named to a rollout is the
# only one that it vouches for. It needs only the service's address, and a `pipeline` token:
#   kubectl create secret generic seatrial-token --from-literal token=...

# This runs in the background, and is what takes the traffic away: at the first "fail", and when Seatrial has not
# answered for about two minutes.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: seatrial-background}
spec:
  args:
    - name: rollout
    - name: revision
    - {name: token, valueFrom: {secretKeyRef: {name: seatrial-token, key: token}}}
  metrics:
    - name: not-rolled-back
      interval: 10s
      failureCondition: result == "fail"
      consecutiveErrorLimit: 12
      provider:
        web:
          url: http://seatrial.seatrial:8400/v1/rollouts/{{args.rollout}}/weight
          method: POST
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
            - {key: Content-Type, value: application/json}
          body: '{"revision": "{{args.revision}}"}'
          jsonPath: "{$.verdict}"
---
# A step, which tells Seatrial the weight and asks until the stage has passed. Argo shows each "pending" as a failed
# measurement, and the limit on those is off. So the step never fails on a verdict, and needs the background analysis.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: seatrial-web}
spec:
  args:
    - name: rollout
    - name: revision
    - name: weight
    - {name: token, valueFrom: {secretKeyRef: {name: seatrial-token, key: token}}}
  metrics:
    - name: stage-passed
      interval: 30s
      count: 100000 # Argo refuses a step that could run for ever. This is 34 days, and the first "pass" ends it.
      successCondition: result == "pass"
      consecutiveSuccessLimit: 1
      failureLimit: -1
      consecutiveErrorLimit: 12
      provider:
        web:
          url: http://seatrial.seatrial:8400/v1/rollouts/{{args.rollout}}/weight
          method: POST
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
            - {key: Content-Type, value: application/json}
          body: '{"weight": {{args.weight}}, "revision": "{{args.revision}}"}'
          jsonPath: "{$.verdict}"
---
# The same step for an older Argo. The job asks the service, and waits for the verdict. Running it again is safe.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: seatrial-job}
spec:
  args: [{name: rollout}, {name: revision}, {name: weight}]
  metrics:
    - name: stage-passed
      provider:
        job:
          spec:
            backoffLimit: 2
            template:
              spec:
                restartPolicy: Never
                automountServiceAccountToken: false
                securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: verdict
                    image: seatrial:0.2.0
                    args:
                      - rollout
                      - status
                      - "{{args.rollout}}"
                      - --weight={{args.weight}}
                      - --revision={{args.revision}}
                      - --wait
                    env:
                      - {name: SEATRIAL_SERVER, value: "http://seatrial.seatrial:8400"}
                      - {name: SEATRIAL_TOKEN, valueFrom: {secretKeyRef: {name: seatrial-token, key: token}}}
                    securityContext:
                      allowPrivilegeEscalation: false
                      readOnlyRootFilesystem: true
                      capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: support-stable}
spec: {selector: {app: support}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: support-canary}
spec: {selector: {app: support}, ports: [{port: 8080}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: support}
spec:
  parentRefs: [{name: gateway}]
  rules: [{backendRefs: [{name: support-stable, port: 8080}, {name: support-canary, port: 8080, weight: 0}]}]
---
# It uses Argo's Gateway API plugin. Without `trafficRouting` Argo splits by pods, and a split that is off holds the stage.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: support
  labels: {seatrial-rollout: support-v43} # the id of the rollout, which `seatrial release --json` prints too
spec:
  selector:
    matchLabels: {app: support}
  template:
    metadata:
      labels: {app: support}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: agent
          image: support:v43
          ports: [{containerPort: 8080}]
          env: # an `outcomes` token, with which the agent reports its conversations
            - {name: SEATRIAL_SERVER, value: "http://seatrial.seatrial:8400"}
            - {name: SEATRIAL_TOKEN, valueFrom: {secretKeyRef: {name: seatrial-outcomes, key: token}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  strategy:
    canary:
      stableService: support-stable
      canaryService: support-canary
      trafficRouting:
        plugins:
          argoproj-labs/gatewayAPI: {httpRoute: support, namespace: default} # the route's, which the plugin must be told
      analysis:
        templates: [{templateName: seatrial-background}]
        args:
          - &rollout {name: rollout, valueFrom: {fieldRef: {fieldPath: "metadata.labels['seatrial-rollout']"}}}
          - &revision {name: revision, valueFrom: {podTemplateHashValue: Latest}}
      steps:
        - setWeight: 5
        - analysis:
            templates: &step [{templateName: seatrial-web}]
            args: [*rollout, *revision, {name: weight, value: "5"}]
        - setWeight: 25
        - analysis:
            templates: *step
            args: [*rollout, *revision, {name: weight, value: "25"}]
        - setWeight: 50
        - analysis:
            templates: *step
            args: [*rollout, *revision, {name: weight, value: "50"}]
        - setWeight: 100 # with a step of its own, since the background analysis ends with the last step
        - analysis:
            templates: *step
            args: [*rollout, *revision, {name: weight, value: "100"}]
