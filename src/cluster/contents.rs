//! Lists the names and owners of everything in a namespace, of every kind that the server has.

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::paths;
use super::transport::{Refusal, Request, Transport};
use crate::objects::TOKEN_OF;

/// Leaves the data of Secrets on the server.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json";

fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `[{group, kind, metadata}]`, without events and metrics. One refusal spoils the whole answer.
pub async fn list(transport: &Transport, namespace: &str) -> Result<Result<Value, Refusal>> {
    match gather(transport, namespace).await {
        Ok(contents) => Ok(Ok(contents)),
        Err(error) => error.downcast().map(Err),
    }
}

async fn gather(transport: &Transport, namespace: &str) -> Result<Value> {
    let get = async |request: Request| {
        let reply = transport.send(&request).await?.json();
        anyhow::Ok(
            reply.map_err(|it| Refusal { message: format!("{} ({})", it.message, request.path), ..it })?,
        )
    };
    let groups = get(Request::get("/apis".into())).await?;
    let mut versions = vec![("", "v1")];
    for group in each(&groups["groups"]).filter(|group| !word(&group["name"]).ends_with("metrics.k8s.io")) {
        versions.extend(
            each(&group["versions"]).map(|version| (word(&group["name"]), word(&version["version"]))),
        );
    }
    let served =
        versions.iter().map(|(group, version)| get(Request::get(paths::group_version(group, version))));
    let served = try_join_all(served).await?;

    // A group's versions need not all have the same kinds. The first is the preferred one.
    let mut lists = BTreeMap::new();
    for ((group, version), served) in versions.iter().zip(&served) {
        for resource in each(&served["resources"]).filter(|it| it["namespaced"] == true) {
            let (plural, kind) = (word(&resource["name"]), word(&resource["kind"]));
            let is_event = kind == "Event" && matches!(*group, "" | "events.k8s.io");
            if !is_event && !plural.contains('/') && each(&resource["verbs"]).any(|verb| verb == "list") {
                lists.entry((*group, kind)).or_insert(paths::resource(group, version, namespace, plural));
            }
        }
    }
    let found = try_join_all(lists.into_iter().map(async |((group, kind), path)| {
        let list = get(Request { accept: METADATA_ONLY, ..Request::get(path) }).await?;
        let slim = |item: &Value| {
            let kept = ["namespace", "name", "uid", "labels", "ownerReferences"];
            let mut metadata = Value::from_iter(kept.map(|field| (field, item["metadata"][field].clone())));
            // Other annotations can hold a whole Secret, as it was last applied.
            if let account @ Value::String(_) = &item["metadata"]["annotations"][TOKEN_OF] {
                metadata["annotations"] = json!({TOKEN_OF: account});
            }
            json!({"group": group, "kind": kind, "metadata": metadata})
        };
        anyhow::Ok(each(&list["items"]).map(slim).collect::<Vec<_>>())
    }));
    Ok(found.await?.concat().into())
}
