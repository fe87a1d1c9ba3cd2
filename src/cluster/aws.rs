//! Runs the `aws` command.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use crate::snapshot::HyperpodCluster;

const LIMIT: Duration = Duration::from_secs(30);

/// The output of `aws sagemaker describe-cluster`, or what went wrong in words.
pub async fn describe_cluster(cluster: &HyperpodCluster) -> Result<Value, String> {
    let program = which::which("aws").map_err(|_| "the aws command is not on the PATH")?;
    let mut command = tokio::process::Command::new(program);
    command.args(["sagemaker", "describe-cluster", "--cluster-name", &cluster.name, "--output", "json"]);
    command.args(cluster.region().into_iter().flat_map(|region| ["--region", region]));
    let running = command.env("AWS_PAGER", "").stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(LIMIT, running)
        .await
        .map_err(|_| format!("aws did not answer within {}s", LIMIT.as_secs()))?;
    let output = output.map_err(|error| format!("cannot run aws: {error}"))?;
    if output.status.success() {
        return serde_json::from_slice(&output.stdout)
            .map_err(|error| format!("aws printed something that is not JSON: {error}"));
    }
    let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    let hint = if message.contains("ResourceNotFound") && cluster.looks_like_an_id() {
        " The 12 characters at the end of an ARN are an id, not a name: give the cluster's name or its whole ARN."
    } else {
        ""
    };
    Err(format!("aws failed ({}): {message}{hint}", output.status))
}
