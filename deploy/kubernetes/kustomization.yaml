# It needs a Secret named seatrial, with SEATRIAL_DATABASE_URL, SEATRIAL_KEY, SEATRIAL_TOKEN and SEATRIAL_OUTCOME_TOKEN.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: seatrial
resources: [service.yaml, worker.yaml, routes.yaml]
images:
  - {name: seatrial, newTag: 0.1.0} # add newName: your image, built on ours with your project in /project
configMapGenerator:
  - name: seatrial
    literals: [TEMPORAL_ADDRESS=temporal-frontend.temporal:7233, TEMPORAL_NAMESPACE=default]
