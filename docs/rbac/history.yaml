# With warmpool-reader: report and snapshot --history, through the API server's proxy.
# It lets one GET from any Service that it covers, so bind it only in the namespace of Prometheus.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warmpool-history
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get]
