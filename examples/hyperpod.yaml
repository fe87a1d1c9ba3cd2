# A made-up cluster in the style of HyperPod: `kubectl warmpool snapshot --all-nodes -o yaml` of the demo cluster.
apiVersion: v1
kind: List
items:
- apiVersion: kubectl-warmpool/v1
  kind: Coverage
  objects: 36
  origin:
    takenAt: "2027-01-04T14:58:38Z"
    context: demo
    namespace: default
  queries:
  - kind: Node
    outcome: read
  - kind: Deployment
    outcome: read
  - kind: StatefulSet
    outcome: read
  - kind: DaemonSet
    outcome: read
  - kind: Job
    outcome: read
  - kind: CronJob
    outcome: read
  - kind: Pod
    filter:
      labels: workspace.jupyter.org/workspace-name
    outcome: read
  - kind: Pod
    filter:
      node: ""
    outcome: read
  - kind: Pod
    filter:
      node: hyperpod-i-0a1f3c5e7b9d20461
    outcome: read
  - kind: Pod
    filter:
      node: hyperpod-i-0b27d94e61c8f3a05
    outcome: read
  - kind: Pod
    filter:
      node: hyperpod-i-0c83e5b1d7a92f640
    outcome: read
  - kind: Pod
    filter:
      node: hyperpod-i-0d4960fa2be73c815
    outcome: read
  - kind: Pod
    filter:
      node: system
    outcome: read
  - kind: Pod
    namespace: openshift-machine-api
    filter:
      labels: k8s-app=termination-handler
    outcome: read
  - kind: Pod
    namespace: overprovisioning
    filter:
      labels: name=spaces-placeholder-cpu
    outcome: read
  - kind: PersistentVolume
    outcome: read
  - kind: Namespace
    outcome: read
  - kind: Namespace
    filter:
      name: overprovisioning
    outcome: read
  - kind: ConfigMap
    namespace: kube-system
    filter:
      name: cluster-autoscaler-status
    outcome: read
  - kind: ConfigMap
    namespace: overprovisioning
    filter:
      name: spaces-cpa
    outcome: read
  - kind: Event
    filter:
      reason: FailedAttachVolume
    outcome: read
  - kind: Event
    filter:
      reason: FailedMount
    outcome: read
  - kind: Event
    filter:
      reason: InsufficientCapacityError
    outcome: read
  - kind: Event
    filter:
      reason: NotTriggerScaleUp
    outcome: read
  - kind: Event
    filter:
      reason: Preempted
    outcome: read
  - kind: Event
    filter:
      reason: Pulled
    outcome: read
  - kind: Event
    filter:
      reason: Pulling
    outcome: read
  - kind: Event
    filter:
      reason: TriggeredScaleUp
    outcome: read
  - kind: PriorityClass
    outcome: read
  - kind: HorizontalPodAutoscaler
    namespace: overprovisioning
    outcome: read
  - kind: PodDisruptionBudget
    outcome: read
  - kind: ResourceQuota
    outcome: read
  - kind: LimitRange
    outcome: read
  - kind: PersistentVolumeClaim
    outcome: read
  - kind: StorageClass
    outcome: read
  - kind: NodePool
    outcome: read
  - kind: NodeClaim
    outcome: read
  - kind: HyperpodNodeClass
    outcome: read
  - kind: CapacityBuffer
    outcome: read
  - kind: Workspace
    outcome: read
  - kind: WorkspaceTemplate
    outcome: read
  - kind: WorkspaceAccessStrategy
    outcome: read
  - kind: VerticalPodAutoscaler
    namespace: overprovisioning
    outcome: read
  - kind: ClusterAutoscaler
    filter:
      name: default
    outcome: read
  - kind: Machine
    outcome: read
  - kind: MachineSet
    outcome: read
- apiVersion: v1
  kind: Node
  metadata:
    name: hyperpod-i-0a1f3c5e7b9d20461
    uid: ea09b3bd-f648-4e13-9fe9-ab16f6017138
    creationTimestamp: "2027-01-04T14:58:33Z"
    labels:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0a1f3c5e7b9d20461
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: ml.m5.12xlarge
      sagemaker.amazonaws.com/node-health-status: Schedulable
      topology.kubernetes.io/zone: us-west-2a
  spec:
    taints:
    - key: sagemaker.amazonaws.com/node-health-status
      value: Schedulable
      effect: NoSchedule
  status:
    capacity:
      cpu: "48"
      memory: 192Gi
      pods: "110"
    allocatable:
      cpu: 47810m
      memory: 193044768Ki
      pods: "110"
    conditions:
    - type: Ready
      status: "True"
    - type: DiskPressure
      status: "False"
    images:
    - names:
      - registry.k8s.io/pause:3.10
    - names:
      - health-agent:1
    - names:
      - public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
- apiVersion: v1
  kind: Node
  metadata:
    name: hyperpod-i-0b27d94e61c8f3a05
    uid: ea6811a3-3699-4e04-92e6-9508b1ccdcdc
    creationTimestamp: "2027-01-04T14:58:33Z"
    labels:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0b27d94e61c8f3a05
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: ml.m5.12xlarge
      sagemaker.amazonaws.com/node-health-status: Schedulable
      topology.kubernetes.io/zone: us-west-2a
  spec:
    taints:
    - key: sagemaker.amazonaws.com/node-health-status
      value: Schedulable
      effect: NoSchedule
  status:
    capacity:
      cpu: "48"
      memory: 192Gi
      pods: "110"
    allocatable:
      cpu: 47810m
      memory: 193044768Ki
      pods: "110"
    conditions:
    - type: Ready
      status: "True"
    - type: DiskPressure
      status: "False"
    images:
    - names:
      - registry.k8s.io/pause:3.10
    - names:
      - health-agent:1
    - names:
      - public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
- apiVersion: v1
  kind: Node
  metadata:
    name: hyperpod-i-0c83e5b1d7a92f640
    uid: 9415c52b-4146-43d1-8812-1c43f949f860
    creationTimestamp: "2027-01-04T14:58:33Z"
    labels:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0c83e5b1d7a92f640
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: ml.m5.12xlarge
      sagemaker.amazonaws.com/node-health-status: Schedulable
      topology.kubernetes.io/zone: us-west-2b
  spec:
    taints:
    - key: sagemaker.amazonaws.com/node-health-status
      value: Schedulable
      effect: NoSchedule
  status:
    capacity:
      cpu: "48"
      memory: 192Gi
      pods: "110"
    allocatable:
      cpu: 47810m
      memory: 193044768Ki
      pods: "110"
    conditions:
    - type: Ready
      status: "True"
    - type: DiskPressure
      status: "False"
    images:
    - names:
      - registry.k8s.io/pause:3.10
    - names:
      - health-agent:1
    - names:
      - public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
- apiVersion: v1
  kind: Node
  metadata:
    name: hyperpod-i-0d4960fa2be73c815
    uid: 36d351fc-3265-4bf7-a9dd-76ffd00c5aa2
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0d4960fa2be73c815
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: ml.m5.12xlarge
      sagemaker.amazonaws.com/node-health-status: Schedulable
      topology.kubernetes.io/zone: us-west-2b
  spec:
    taints:
    - key: sagemaker.amazonaws.com/node-health-status
      value: Schedulable
      effect: NoSchedule
  status:
    capacity:
      cpu: "48"
      memory: 192Gi
      pods: "110"
    allocatable:
      cpu: 47810m
      memory: 193044768Ki
      pods: "110"
    conditions:
    - type: Ready
      status: "True"
    - type: DiskPressure
      status: "False"
    images:
    - names:
      - registry.k8s.io/pause:3.10
    - names:
      - health-agent:1
- apiVersion: v1
  kind: Node
  metadata:
    name: system
    uid: a4b0bf43-ec73-48fa-8e3c-b4a345739a6b
    creationTimestamp: "2027-01-04T14:58:31Z"
    labels:
      kubernetes.io/hostname: system
      kubernetes.io/os: linux
      role: system
      topology.kubernetes.io/zone: zone-a
  status:
    capacity:
      cpu: "1"
      memory: 4Gi
      pods: "110"
    allocatable:
      cpu: "1"
      memory: 4Gi
      pods: "110"
    conditions:
    - type: Ready
      status: "True"
    - type: DiskPressure
      status: "False"
    images:
    - names:
      - registry.k8s.io/pause:3.10
    - names:
      - registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.10.3
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: spaces-cpa
    namespace: overprovisioning
    uid: 1aeeefd2-88c5-44a4-a630-7ca44e410877
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
  spec:
    replicas: 1
    selector:
      matchLabels:
        name: spaces-cpa
    template:
      metadata:
        labels:
          name: spaces-cpa
      spec:
        containers:
        - name: autoscaler
          image: registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.10.3
          command:
          - cluster-proportional-autoscaler
          args:
          - --configmap=spaces-cpa
          - --namespace=overprovisioning
          - --nodelabels=karpenter.sh/nodepool=spaces
          - --target=deployment/spaces-placeholder-cpu
        terminationGracePeriodSeconds: 30
        nodeSelector:
          role: system
        serviceAccountName: spaces-cpa
        schedulerName: default-scheduler
  status:
    observedGeneration: 1
    conditions:
    - type: Available
      status: "True"
      reason: MinimumReplicasAvailable
      message: Deployment has minimum availability.
    - type: Progressing
      status: "True"
      reason: NewReplicaSetAvailable
      message: ReplicaSet "spaces-cpa-5c76bc9b79" has successfully progressed.
    readyReplicas: 1
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: spaces-placeholder-cpu
    namespace: overprovisioning
    uid: bd9bece5-ba68-4bdf-b3db-5feff729dc94
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
  spec:
    replicas: 3
    selector:
      matchLabels:
        name: spaces-placeholder-cpu
    template:
      metadata:
        labels:
          app: spaces-placeholder
          name: spaces-placeholder-cpu
        annotations:
          karpenter.sh/do-not-disrupt: "true"
      spec:
        containers:
        - name: pause
          image: registry.k8s.io/pause:3.10
          resources:
            requests:
              cpu: "8"
              memory: 32Gi
        terminationGracePeriodSeconds: 0
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions:
                - key: karpenter.sh/nodepool
                  operator: In
                  values:
                  - spaces
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  name: spaces-placeholder-cpu
              topologyKey: kubernetes.io/hostname
        schedulerName: default-scheduler
        initContainers:
        - name: pull-workspace-image
          image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
          command:
          - (withheld)
        tolerations:
        - key: sagemaker.amazonaws.com/node-health-status
          operator: Equal
          value: Schedulable
          effect: NoSchedule
        priorityClassName: overprovisioning-placeholder
  status:
    observedGeneration: 1
    conditions:
    - type: Available
      status: "False"
      reason: MinimumReplicasUnavailable
      message: Deployment does not have minimum availability.
    - type: Progressing
      status: "True"
      reason: ReplicaSetUpdated
      message: ReplicaSet "spaces-placeholder-cpu-86b59fb7b5" is progressing.
    readyReplicas: 2
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: workspace-analysis
    namespace: team-ml
    uid: 5b153717-efbb-40a0-a978-362a61b15111
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    ownerReferences:
    - kind: Workspace
      name: analysis
      uid: c9819b6c-5e96-4aac-8093-fdb93e5abd63
      controller: true
  spec:
    replicas: 1
    selector:
      matchLabels:
        name: workspace-analysis
    template:
      metadata:
        labels:
          name: workspace-analysis
          workspace.jupyter.org/workspace-name: analysis
      spec:
        containers:
        - name: workspace
          image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
          resources:
            requests:
              cpu: "8"
              memory: 32Gi
        terminationGracePeriodSeconds: 30
        nodeSelector:
          karpenter.sh/nodepool: spaces
          kubernetes.io/hostname: hyperpod-i-0b27d94e61c8f3a05
        schedulerName: default-scheduler
        tolerations:
        - key: sagemaker.amazonaws.com/node-health-status
          operator: Equal
          value: Schedulable
          effect: NoSchedule
  status:
    observedGeneration: 1
    conditions:
    - type: Available
      status: "True"
      reason: MinimumReplicasAvailable
      message: Deployment has minimum availability.
    - type: Progressing
      status: "True"
      reason: NewReplicaSetAvailable
      message: ReplicaSet "workspace-analysis-65495b4cdf" has successfully progressed.
    readyReplicas: 1
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: workspace-training
    namespace: team-ml
    uid: ce28125c-d99c-4814-83d2-ca39ff52d9b9
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    ownerReferences:
    - kind: Workspace
      name: training
      uid: 117eca46-9cbc-4b0d-9d81-4d3bb334e0f4
      controller: true
  spec:
    replicas: 1
    selector:
      matchLabels:
        name: workspace-training
    template:
      metadata:
        labels:
          name: workspace-training
          workspace.jupyter.org/workspace-name: training
      spec:
        containers:
        - name: workspace
          image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
          resources:
            requests:
              cpu: "44"
              memory: 160Gi
        terminationGracePeriodSeconds: 30
        nodeSelector:
          karpenter.sh/nodepool: spaces
          kubernetes.io/hostname: hyperpod-i-0a1f3c5e7b9d20461
        schedulerName: default-scheduler
        tolerations:
        - key: sagemaker.amazonaws.com/node-health-status
          operator: Equal
          value: Schedulable
          effect: NoSchedule
  status:
    observedGeneration: 1
    conditions:
    - type: Available
      status: "True"
      reason: MinimumReplicasAvailable
      message: Deployment has minimum availability.
    - type: Progressing
      status: "True"
      reason: NewReplicaSetAvailable
      message: ReplicaSet "workspace-training-554d5f8594" has successfully progressed.
    readyReplicas: 1
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    name: health-agent
    namespace: kube-system
    uid: 4cf5f4cc-ea3e-4d05-b5d7-fdf0aa06dd3d
    generation: 1
    creationTimestamp: "2027-01-04T14:58:33Z"
  spec:
    selector:
      matchLabels:
        name: health-agent
    template:
      metadata:
        labels:
          name: health-agent
      spec:
        containers:
        - name: main
          image: health-agent:1
          resources:
            requests:
              cpu: 500m
        terminationGracePeriodSeconds: 0
        nodeSelector:
          node.kubernetes.io/instance-type: ml.m5.12xlarge
        schedulerName: default-scheduler
        tolerations:
        - operator: Exists
- apiVersion: v1
  kind: Pod
  metadata:
    name: health-agent-5zx8h
    namespace: kube-system
    uid: d2734211-8fd3-48fc-a439-34c939724fbe
    generation: 1
    creationTimestamp: "2027-01-04T14:58:33Z"
    labels:
      controller-revision-hash: 59786c7d76
      name: health-agent
      pod-template-generation: "1"
    ownerReferences:
    - kind: DaemonSet
      name: health-agent
      uid: 4cf5f4cc-ea3e-4d05-b5d7-fdf0aa06dd3d
      controller: true
  spec:
    containers:
    - name: main
      image: health-agent:1
      resources:
        requests:
          cpu: 500m
    terminationGracePeriodSeconds: 0
    nodeSelector:
      node.kubernetes.io/instance-type: ml.m5.12xlarge
    nodeName: hyperpod-i-0b27d94e61c8f3a05
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - hyperpod-i-0b27d94e61c8f3a05
    schedulerName: default-scheduler
    tolerations:
    - operator: Exists
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/disk-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/memory-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/pid-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/unschedulable
      operator: Exists
      effect: NoSchedule
    priority: 0
    preemptionPolicy: PreemptLowerPriority
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:33Z"
    containerStatuses:
    - name: main
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: health-agent-jk5cd
    namespace: kube-system
    uid: b6fd9593-7a9e-439b-bfc8-0debf85ebd99
    generation: 1
    creationTimestamp: "2027-01-04T14:58:33Z"
    labels:
      controller-revision-hash: 59786c7d76
      name: health-agent
      pod-template-generation: "1"
    ownerReferences:
    - kind: DaemonSet
      name: health-agent
      uid: 4cf5f4cc-ea3e-4d05-b5d7-fdf0aa06dd3d
      controller: true
  spec:
    containers:
    - name: main
      image: health-agent:1
      resources:
        requests:
          cpu: 500m
    terminationGracePeriodSeconds: 0
    nodeSelector:
      node.kubernetes.io/instance-type: ml.m5.12xlarge
    nodeName: hyperpod-i-0a1f3c5e7b9d20461
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - hyperpod-i-0a1f3c5e7b9d20461
    schedulerName: default-scheduler
    tolerations:
    - operator: Exists
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/disk-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/memory-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/pid-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/unschedulable
      operator: Exists
      effect: NoSchedule
    priority: 0
    preemptionPolicy: PreemptLowerPriority
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:33Z"
    containerStatuses:
    - name: main
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: health-agent-mmth7
    namespace: kube-system
    uid: 42ee648b-2f81-402b-991b-7938ef6a6d4c
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      controller-revision-hash: 59786c7d76
      name: health-agent
      pod-template-generation: "1"
    ownerReferences:
    - kind: DaemonSet
      name: health-agent
      uid: 4cf5f4cc-ea3e-4d05-b5d7-fdf0aa06dd3d
      controller: true
  spec:
    containers:
    - name: main
      image: health-agent:1
      resources:
        requests:
          cpu: 500m
    terminationGracePeriodSeconds: 0
    nodeSelector:
      node.kubernetes.io/instance-type: ml.m5.12xlarge
    nodeName: hyperpod-i-0c83e5b1d7a92f640
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - hyperpod-i-0c83e5b1d7a92f640
    schedulerName: default-scheduler
    tolerations:
    - operator: Exists
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/disk-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/memory-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/pid-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/unschedulable
      operator: Exists
      effect: NoSchedule
    priority: 0
    preemptionPolicy: PreemptLowerPriority
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: main
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: health-agent-q98l8
    namespace: kube-system
    uid: 8bcc9364-6cbd-40b4-9ab9-7abb5ad61219
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      controller-revision-hash: 59786c7d76
      name: health-agent
      pod-template-generation: "1"
    ownerReferences:
    - kind: DaemonSet
      name: health-agent
      uid: 4cf5f4cc-ea3e-4d05-b5d7-fdf0aa06dd3d
      controller: true
  spec:
    containers:
    - name: main
      image: health-agent:1
      resources:
        requests:
          cpu: 500m
    terminationGracePeriodSeconds: 0
    nodeSelector:
      node.kubernetes.io/instance-type: ml.m5.12xlarge
    nodeName: hyperpod-i-0d4960fa2be73c815
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchFields:
            - key: metadata.name
              operator: In
              values:
              - hyperpod-i-0d4960fa2be73c815
    schedulerName: default-scheduler
    tolerations:
    - operator: Exists
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
    - key: node.kubernetes.io/disk-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/memory-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/pid-pressure
      operator: Exists
      effect: NoSchedule
    - key: node.kubernetes.io/unschedulable
      operator: Exists
      effect: NoSchedule
    priority: 0
    preemptionPolicy: PreemptLowerPriority
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: main
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: spaces-cpa-5c76bc9b79-tq7cs
    namespace: overprovisioning
    uid: 082c2c65-cb96-491d-bc73-a07a5f5ee24c
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      name: spaces-cpa
      pod-template-hash: 5c76bc9b79
    ownerReferences:
    - kind: ReplicaSet
      name: spaces-cpa-5c76bc9b79
      uid: 0f2149f0-2c19-470e-9334-1e19d7d0985c
      controller: true
  spec:
    containers:
    - name: autoscaler
      image: registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.10.3
      command:
      - cluster-proportional-autoscaler
      args:
      - --configmap=spaces-cpa
      - --namespace=overprovisioning
      - --nodelabels=karpenter.sh/nodepool=spaces
      - --target=deployment/spaces-placeholder-cpu
    terminationGracePeriodSeconds: 30
    nodeSelector:
      role: system
    serviceAccountName: spaces-cpa
    nodeName: system
    schedulerName: default-scheduler
    tolerations:
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    priority: 0
    preemptionPolicy: PreemptLowerPriority
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: autoscaler
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: spaces-placeholder-cpu-86b59fb7b5-9656d
    namespace: overprovisioning
    uid: abc666ea-dd35-4141-b91c-30c2f76e8021
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      app: spaces-placeholder
      name: spaces-placeholder-cpu
      pod-template-hash: 86b59fb7b5
    annotations:
      karpenter.sh/do-not-disrupt: "true"
    ownerReferences:
    - kind: ReplicaSet
      name: spaces-placeholder-cpu-86b59fb7b5
      uid: a624bb9c-37a3-40f1-845e-acc1b4200a23
      controller: true
  spec:
    containers:
    - name: pause
      image: registry.k8s.io/pause:3.10
      resources:
        requests:
          cpu: "8"
          memory: 32Gi
    terminationGracePeriodSeconds: 0
    nodeName: hyperpod-i-0d4960fa2be73c815
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - spaces
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector:
            matchLabels:
              name: spaces-placeholder-cpu
          topologyKey: kubernetes.io/hostname
    schedulerName: default-scheduler
    initContainers:
    - name: pull-workspace-image
      image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
    tolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    priorityClassName: overprovisioning-placeholder
    priority: -1000
    preemptionPolicy: Never
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:38Z"
    - type: Ready
      status: "False"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: pause
      state:
        waiting:
          reason: PodInitializing
    initContainerStatuses:
    - name: pull-workspace-image
      state:
        waiting:
          reason: PodInitializing
- apiVersion: v1
  kind: Pod
  metadata:
    name: spaces-placeholder-cpu-86b59fb7b5-kkmlp
    namespace: overprovisioning
    uid: a44d5801-3d9c-4a0d-91a3-dd901483123c
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      app: spaces-placeholder
      name: spaces-placeholder-cpu
      pod-template-hash: 86b59fb7b5
    annotations:
      karpenter.sh/do-not-disrupt: "true"
    ownerReferences:
    - kind: ReplicaSet
      name: spaces-placeholder-cpu-86b59fb7b5
      uid: a624bb9c-37a3-40f1-845e-acc1b4200a23
      controller: true
  spec:
    containers:
    - name: pause
      image: registry.k8s.io/pause:3.10
      resources:
        requests:
          cpu: "8"
          memory: 32Gi
    terminationGracePeriodSeconds: 0
    nodeName: hyperpod-i-0b27d94e61c8f3a05
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - spaces
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector:
            matchLabels:
              name: spaces-placeholder-cpu
          topologyKey: kubernetes.io/hostname
    schedulerName: default-scheduler
    initContainers:
    - name: pull-workspace-image
      image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
    tolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    priorityClassName: overprovisioning-placeholder
    priority: -1000
    preemptionPolicy: Never
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: pause
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
    initContainerStatuses:
    - name: pull-workspace-image
      state:
        terminated:
          finishedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: spaces-placeholder-cpu-86b59fb7b5-lbm45
    namespace: overprovisioning
    uid: 7f78542e-2430-4f95-b7e1-f348ef4df578
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      app: spaces-placeholder
      name: spaces-placeholder-cpu
      pod-template-hash: 86b59fb7b5
    annotations:
      karpenter.sh/do-not-disrupt: "true"
    ownerReferences:
    - kind: ReplicaSet
      name: spaces-placeholder-cpu-86b59fb7b5
      uid: a624bb9c-37a3-40f1-845e-acc1b4200a23
      controller: true
  spec:
    containers:
    - name: pause
      image: registry.k8s.io/pause:3.10
      resources:
        requests:
          cpu: "8"
          memory: 32Gi
    terminationGracePeriodSeconds: 0
    nodeName: hyperpod-i-0c83e5b1d7a92f640
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - spaces
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector:
            matchLabels:
              name: spaces-placeholder-cpu
          topologyKey: kubernetes.io/hostname
    schedulerName: default-scheduler
    initContainers:
    - name: pull-workspace-image
      image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
    tolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    priorityClassName: overprovisioning-placeholder
    priority: -1000
    preemptionPolicy: Never
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: pause
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
    initContainerStatuses:
    - name: pull-workspace-image
      state:
        terminated:
          finishedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: workspace-analysis-65495b4cdf-54btq
    namespace: team-ml
    uid: d14f6e21-6fb4-44ee-a950-a3540d565995
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      name: workspace-analysis
      pod-template-hash: 65495b4cdf
      workspace.jupyter.org/workspace-name: analysis
    ownerReferences:
    - kind: ReplicaSet
      name: workspace-analysis-65495b4cdf
      uid: 09a6020a-6c56-481a-9600-7d91dc4e5dec
      controller: true
  spec:
    containers:
    - name: workspace
      image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
      resources:
        requests:
          cpu: "8"
          memory: 32Gi
    terminationGracePeriodSeconds: 30
    nodeSelector:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0b27d94e61c8f3a05
    nodeName: hyperpod-i-0b27d94e61c8f3a05
    schedulerName: default-scheduler
    tolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    priority: 0
    preemptionPolicy: PreemptLowerPriority
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: workspace
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Pod
  metadata:
    name: workspace-training-554d5f8594-k6mct
    namespace: team-ml
    uid: e41c58bb-f8ce-42f0-aa85-fb34721999f5
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      name: workspace-training
      pod-template-hash: 554d5f8594
      workspace.jupyter.org/workspace-name: training
    ownerReferences:
    - kind: ReplicaSet
      name: workspace-training-554d5f8594
      uid: 362f0ace-3a4d-4597-84b5-b493401dc68b
      controller: true
  spec:
    containers:
    - name: workspace
      image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
      resources:
        requests:
          cpu: "44"
          memory: 160Gi
    terminationGracePeriodSeconds: 30
    nodeSelector:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0a1f3c5e7b9d20461
    nodeName: hyperpod-i-0a1f3c5e7b9d20461
    schedulerName: default-scheduler
    tolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    priority: 0
    preemptionPolicy: PreemptLowerPriority
  status:
    phase: Running
    conditions:
    - type: PodScheduled
      status: "True"
      lastTransitionTime: "2027-01-04T14:58:34Z"
    - type: Ready
      status: "True"
    startTime: "2027-01-04T14:58:34Z"
    containerStatuses:
    - name: workspace
      state:
        running:
          startedAt: "2027-01-04T14:58:34Z"
- apiVersion: v1
  kind: Namespace
  metadata:
    name: default
    uid: 1a7f5057-0af3-4165-a5fd-838e771e8a65
    creationTimestamp: "2027-01-04T14:58:30Z"
    labels:
      kubernetes.io/metadata.name: default
- apiVersion: v1
  kind: Namespace
  metadata:
    name: jupyter-k8s-shared
    uid: 5647aa07-232e-45ce-a66d-e171974d634c
    creationTimestamp: "2027-01-04T14:58:33Z"
    labels:
      kubernetes.io/metadata.name: jupyter-k8s-shared
- apiVersion: v1
  kind: Namespace
  metadata:
    name: kube-node-lease
    uid: b9af481f-340d-49b8-b495-baa8e36156eb
    creationTimestamp: "2027-01-04T14:58:30Z"
    labels:
      kubernetes.io/metadata.name: kube-node-lease
- apiVersion: v1
  kind: Namespace
  metadata:
    name: kube-public
    uid: ff1ba3d1-b2cd-49c5-bc14-ad8f612fb650
    creationTimestamp: "2027-01-04T14:58:30Z"
    labels:
      kubernetes.io/metadata.name: kube-public
- apiVersion: v1
  kind: Namespace
  metadata:
    name: kube-system
    uid: 5e1ca2f0-177c-4a2d-8714-a333aa44546d
    creationTimestamp: "2027-01-04T14:58:30Z"
    labels:
      kubernetes.io/metadata.name: kube-system
- apiVersion: v1
  kind: Namespace
  metadata:
    name: overprovisioning
    uid: 5770240c-b804-49e9-97b1-483c636989dc
    creationTimestamp: "2027-01-04T14:58:34Z"
    labels:
      kubernetes.io/metadata.name: overprovisioning
      purpose: node-overprovisioning
- apiVersion: v1
  kind: Namespace
  metadata:
    name: team-ml
    uid: b857a265-dece-425c-a2f7-e2455f25175d
    creationTimestamp: "2027-01-04T14:58:33Z"
    labels:
      kubernetes.io/metadata.name: team-ml
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: spaces-cpa
    namespace: overprovisioning
    uid: cd993dc7-75cf-4505-93fe-14b7ee918e72
    creationTimestamp: "2027-01-04T14:58:34Z"
  data:
    linear: "{\"max\":5,\"min\":3,\"nodesPerReplica\":4}"
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    name: overprovisioning-placeholder
    uid: fe7eaacf-8cc5-4a22-bb01-ed786db40b59
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
  value: -1000
  preemptionPolicy: Never
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    name: system-cluster-critical
    uid: a85bde92-a637-435e-b821-31bfc7cddfd0
    generation: 1
    creationTimestamp: "2027-01-04T14:58:31Z"
  value: 2000000000
  preemptionPolicy: PreemptLowerPriority
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    name: system-node-critical
    uid: 98645d1c-c563-4584-88a3-a42faa847899
    generation: 1
    creationTimestamp: "2027-01-04T14:58:31Z"
  value: 2000001000
  preemptionPolicy: PreemptLowerPriority
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    name: spaces
    uid: df92bd61-101a-4903-83d9-c24ca806664f
    generation: 1
    creationTimestamp: "2027-01-04T14:58:33Z"
  spec:
    template:
      spec:
        nodeClassRef:
          kind: HyperpodNodeClass
          name: spaces
        taints:
        - key: sagemaker.amazonaws.com/node-health-status
          value: Schedulable
          effect: NoSchedule
        expireAfter: Never
    limits:
      cpu: "480"
    disruption:
      consolidationPolicy: WhenEmpty
      consolidateAfter: 5m
  status:
    resources:
      cpu: "192"
    conditions:
    - type: Ready
      status: "True"
      lastTransitionTime: "2027-01-04T13:58:31Z"
      reason: Stated
- apiVersion: karpenter.sagemaker.amazonaws.com/v1
  kind: HyperpodNodeClass
  metadata:
    name: spaces
    uid: a3461c43-cc1e-4ec9-b275-ee58e529f689
    generation: 1
    creationTimestamp: "2027-01-04T14:58:33Z"
  spec:
    instanceGroups:
    - cpu
  status:
    conditions:
    - type: Ready
      status: "True"
      lastTransitionTime: "2027-01-04T13:58:31Z"
      reason: Stated
- apiVersion: workspace.jupyter.org/v1alpha1
  kind: Workspace
  metadata:
    name: analysis
    namespace: team-ml
    uid: c9819b6c-5e96-4aac-8093-fdb93e5abd63
    generation: 1
    creationTimestamp: "2027-01-04T14:58:34Z"
  spec:
    desiredStatus: Running
    image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
    resources:
      requests:
        cpu: "8"
        memory: 32Gi
    nodeSelector:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0b27d94e61c8f3a05
    tolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
- apiVersion: workspace.jupyter.org/v1alpha1
  kind: Workspace
  metadata:
    name: training
    namespace: team-ml
    uid: 117eca46-9cbc-4b0d-9d81-4d3bb334e0f4
    generation: 1
    creationTimestamp: "2027-01-04T14:58:33Z"
  spec:
    desiredStatus: Running
    image: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
    resources:
      requests:
        cpu: "44"
        memory: 160Gi
    nodeSelector:
      karpenter.sh/nodepool: spaces
      kubernetes.io/hostname: hyperpod-i-0a1f3c5e7b9d20461
    tolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
- apiVersion: workspace.jupyter.org/v1alpha1
  kind: WorkspaceTemplate
  metadata:
    name: jupyterlab
    namespace: jupyter-k8s-shared
    uid: cd8e672a-88bc-4c3e-9b99-ec8fed13a5b4
    generation: 1
    creationTimestamp: "2027-01-04T14:58:33Z"
  spec:
    defaultImage: public.ecr.aws/sagemaker/sagemaker-distribution:3.4-cpu
    defaultResources:
      requests:
        cpu: "8"
        memory: 32Gi
    defaultNodeSelector:
      karpenter.sh/nodepool: spaces
    defaultTolerations:
    - key: sagemaker.amazonaws.com/node-health-status
      operator: Equal
      value: Schedulable
      effect: NoSchedule
- apiVersion: kubectl-warmpool/v1
  kind: End
