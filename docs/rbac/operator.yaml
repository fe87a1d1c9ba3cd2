# With warmpool-reader: pause, resume, scale, stop, recreate-priorityclass, set, verify, boost and schedule.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warmpool-operator
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [patch]
  # The pools' configuration, and CPA's parameters.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch, delete]
  # The cordon of stop --keep-warm.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # Pods are created only as dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [workspace.jupyter.org]
    resources: [workspaces]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io, batch]
    resources: [priorityclasses, jobs]
    verbs: [create, patch, delete]
