# With warmpool-reader and warmpool-operator: install and uninstall, of a pool or of the agent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warmpool-installer
rules:
  - apiGroups: [""]
    resources: [namespaces, serviceaccounts, configmaps, services]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [create, delete]
  # uninstall leaves what a pool owns, and then removes its empty revisions itself.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [get, list, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [get, list, create, patch, delete]
  # Kubernetes lets you grant CPA only what you hold yourself.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [watch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [get, update]
