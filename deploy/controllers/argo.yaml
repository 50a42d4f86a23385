# Use one as an analysis step after each setWeight, with that weight as its argument.
# The rollout's file has `router: {external: argo}`, and the same weights as its stages.

# The job provider waits for the verdict, so the step ends by itself. Running it again is safe.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: seatrial-job}
spec:
  args: [{name: rollout}, {name: weight}]
  metrics:
    - name: seatrial
      provider:
        job:
          spec:
            backoffLimit: 2
            template:
              spec:
                restartPolicy: Never
                containers:
                  - name: verdict
                    image: seatrial:0.1.0
                    args: [rollout, status, "{{args.rollout}}", --weight, "{{args.weight}}", --wait]
                    envFrom: [{secretRef: {name: seatrial}}]
---
# The web provider asks once, after a delay. With both conditions given, "pending" meets neither, so the
# analysis is inconclusive and Argo pauses for a person.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: seatrial-web}
spec:
  args:
    - name: rollout
    - name: weight
    - {name: delay, value: 1h}
    - {name: token, valueFrom: {secretKeyRef: {name: seatrial, key: SEATRIAL_TOKEN}}}
  metrics:
    - name: tell-the-weight
      successCondition: result != "fail"
      provider: &ask
        web:
          url: http://seatrial.seatrial:8400/v1/rollouts/{{args.rollout}}/weight
          method: POST
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
            - {key: Content-Type, value: application/json}
          body: '{"weight": {{args.weight}}}'
          jsonPath: "{$.verdict}"
    - name: verdict
      initialDelay: "{{args.delay}}"
      successCondition: result == "pass"
      failureCondition: result == "fail"
      provider: *ask
