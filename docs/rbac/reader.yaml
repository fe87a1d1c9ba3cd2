# status, why, doctor, report, the previews, snapshot and completion. It can store nothing and read no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warmpool-reader
rules:
  - apiGroups: [""]
    resources: [nodes, pods, replicationcontrollers, services, namespaces, events, persistentvolumes, persistentvolumeclaims, resourcequotas, limitranges]
    verbs: [get, list]
  # The pools' configuration, CPA's parameters and Cluster Autoscaler's status.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
  # The autoscaler's log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps, batch]
    resources: [deployments, statefulsets, daemonsets, replicasets, jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [scheduling.k8s.io, node.k8s.io, autoscaling, policy, storage.k8s.io]
    resources: [priorityclasses, runtimeclasses, horizontalpodautoscalers, poddisruptionbudgets, storageclasses]
    verbs: [get, list]
  - apiGroups: [karpenter.sh, karpenter.sagemaker.amazonaws.com, autoscaling.x-k8s.io, autoscaling.k8s.io, keda.sh]
    resources: [nodepools, nodeclaims, hyperpodnodeclasses, capacitybuffers, verticalpodautoscalers, scaledobjects]
    verbs: [get, list]
  - apiGroups: [workspace.jupyter.org, kueue.x-k8s.io]
    resources: [workspaces, workspacetemplates, workspaceaccessstrategies, localqueues, workloadpriorityclasses]
    verbs: [get, list]
  - apiGroups: [autoscaling.openshift.io, machine.openshift.io]
    resources: [clusterautoscalers, machines, machinesets]
    verbs: [get, list]
  # Which agent is installed, and whether it runs.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [kubectl-warmpool-agent]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubectl-warmpool-agent]
    verbs: [get, list]
  # What the ServiceAccounts of CPA, the agent and the cluster's controllers may do.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
