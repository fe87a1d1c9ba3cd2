//! The kinds that make pods.

use super::meta::{Condition, Metadata, Time};
use super::pod_spec::{Named, PodTemplate};
use super::selector::LabelSelector;
use super::slim::{json_structs, protobuf_structs};

json_structs! {
    struct ReplicationController {
        metadata: Metadata,
        spec: ReplicationControllerSpec,
    }

    struct ReplicationControllerSpec {
        replicas: Option<i32>,
        template: PodTemplate,
    }
}

protobuf_structs! {
    struct Deployment {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: DeploymentSpec,
        #[prost(message, required, tag = "3")] status: DeploymentStatus,
    }

    struct DeploymentSpec {
        #[prost(int32, optional, tag = "1")] replicas: Option<i32>,
        #[prost(message, required, tag = "2")] selector: LabelSelector,
        #[prost(message, required, tag = "3")] template: PodTemplate,
        #[prost(bool, tag = "7")] paused: bool,
    }

    struct StatefulSet {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: StatefulSetSpec,
        #[prost(message, required, tag = "3")] status: StatefulSetStatus,
    }

    struct StatefulSetSpec {
        #[prost(int32, optional, tag = "1")] replicas: Option<i32>,
        #[prost(message, required, tag = "2")] selector: LabelSelector,
        #[prost(message, required, tag = "3")] template: PodTemplate,
        #[prost(message, repeated, tag = "4")] volume_claim_templates: Vec<ClaimTemplate>,
        #[prost(message, required, tag = "10")] persistent_volume_claim_retention_policy: ClaimRetention,
    }

    struct ClaimTemplate {
        #[prost(message, required, tag = "1")] metadata: Named,
    }

    struct ClaimRetention {
        #[prost(string, tag = "1")] when_deleted: String,
        #[prost(string, tag = "2")] when_scaled: String,
    }

    struct ReplicaSet {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: ReplicaSetSpec,
    }

    struct ReplicaSetSpec {
        #[prost(int32, optional, tag = "1")] replicas: Option<i32>,
        #[prost(message, required, tag = "2")] selector: LabelSelector,
        #[prost(message, required, tag = "3")] template: PodTemplate,
    }

    struct DeploymentStatus {
        #[prost(int64, tag = "1")] observed_generation: i64,
        #[prost(message, repeated, tag = "6")] conditions: Vec<DeploymentCondition>,
        #[prost(int32, tag = "7")] ready_replicas: i32,
    }

    struct DeploymentCondition {
        #[prost(string, tag = "1")] r#type: String,
        #[prost(string, tag = "2")] status: String,
        #[prost(string, tag = "4")] reason: String,
        #[prost(string, tag = "5")] message: String,
    }

    struct StatefulSetStatus {
        #[prost(int64, tag = "1")] observed_generation: i64,
        #[prost(int32, tag = "3")] ready_replicas: i32,
    }

    struct DaemonSet {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: DaemonSetSpec,
    }

    struct DaemonSetSpec {
        #[prost(message, required, tag = "1")] selector: LabelSelector,
        #[prost(message, required, tag = "2")] template: PodTemplate,
    }

    struct Job {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: JobSpec,
        #[prost(message, required, tag = "3")] status: JobStatus,
    }

    struct JobSpec {
        #[prost(int64, optional, tag = "3")]
        active_deadline_seconds: Option<i64>,
        #[prost(bool, tag = "10")]
        suspend: bool,
        #[prost(message, required, tag = "6")] template: PodTemplate,
    }

    struct JobStatus {
        #[prost(message, required, tag = "2")]
        start_time: Time,
        #[prost(int32, tag = "5")]
        succeeded: i32,
        #[prost(int32, tag = "6")]
        failed: i32,
        #[prost(message, repeated, tag = "1")] conditions: Vec<Condition>,
    }

    struct CronJob {
        #[prost(message, required, tag = "1")] metadata: Metadata,
        #[prost(message, required, tag = "2")] spec: CronJobSpec,
    }

    struct CronJobSpec {
        #[prost(message, required, tag = "5")] job_template: JobTemplate,
    }

    struct JobTemplate {
        #[prost(message, required, tag = "2")] spec: JobSpec,
    }
}
