//! What Karpenter, Cluster Autoscaler, OpenShift and CPA will do. No I/O.

pub mod budgets;
pub mod cluster_autoscaler;
pub mod cpa;
pub mod cpa_params;
pub mod cutoff;
pub mod karpenter;
pub mod node_groups;
pub mod openshift;
