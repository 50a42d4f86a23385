# kubectl apply -k deploy/kubernetes
# The pods then wait for a Secret named seatrial in that namespace, with SEATRIAL_DATABASE_URL and SEATRIAL_KEY.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, service.yaml, worker.yaml, routes.yaml]
images:
  - {name: seatrial, newTag: 0.2.0} # add newName: your image, built on ours with your seatrial.yaml in /project
configMapGenerator:
  - name: seatrial
    namespace: seatrial
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=default
      - SEATRIAL_PUBLIC_URL= # the console's address, such as https://seatrial.example.com, for sign-in and notices' links
