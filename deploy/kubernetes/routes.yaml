# Lets rollouts set the weights of Gateway API routes in this namespace.
apiVersion: v1
kind: ServiceAccount
metadata: {name: seatrial}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: seatrial-routes}
rules:
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: seatrial-routes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: seatrial-routes}
subjects: [{kind: ServiceAccount, name: seatrial}]
