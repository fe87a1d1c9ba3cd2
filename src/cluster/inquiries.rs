//! Answers the questions that are not lists.

use anyhow::Result;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::transport::{Refusal, Request, Transport};
use super::{aws, contents, lists, paths};
use crate::objects::{Kind, ObjectRef, US};
use crate::snapshot::{Access, Cause, Inquiry, Query, Scope};

const LOG_LINES: &str = "2000";
const LOG_BYTES: &str = "1048576";

pub async fn answer(transport: &Transport, inquiry: &Inquiry) -> Result<Result<Value, Cause>> {
    let answer = match inquiry {
        Inquiry::Whole(object) => whole(transport, object).await?.map(Option::unwrap_or_default),
        Inquiry::Access(access) => is_allowed(transport, access).await?.map(Value::Bool),
        Inquiry::Hyperpod(cluster) => return Ok(aws::describe_cluster(cluster).await.map_err(Cause::Failed)),
        Inquiry::WholeList(kind, namespace) => whole_list(transport, *kind, namespace).await?,
        Inquiry::DryRun(manifest) | Inquiry::Admission(manifest) => {
            dry_run(transport, &manifest.parse()?).await?
        }
        Inquiry::Warnings(object, patch) => {
            let path = paths::object(object, object.kind.api().version);
            let path = paths::with_parameters(path, &[("dryRun", "All")]);
            let request =
                Request { repeatable: true, ..Request::write(Method::PATCH, path, &patch.parse()?) };
            let reply = transport.send(&request).await?;
            let warnings = reply.warnings();
            reply.success().map(|_| warnings.into())
        }
        Inquiry::Log { namespace, pod, container, previous } => {
            let path = paths::object(&ObjectRef::new(Kind::Pod, namespace, pod), "v1") + "/log";
            let parameters = [
                ("container", container.as_str()),
                ("previous", &previous.to_string()),
                ("tailLines", LOG_LINES),
                ("limitBytes", LOG_BYTES),
            ];
            let request =
                Request { accept: "*/*", ..Request::get(paths::with_parameters(path, &parameters)) };
            transport.send(&request).await?.success().map(|log| String::from_utf8_lossy(&log).into())
        }
        Inquiry::Contents(namespace) => contents::list(transport, namespace).await?,
        Inquiry::User => {
            let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
            let reply = transport
                .send(&Request::review("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review))
                .await?;
            reply.json().map(|review| review["status"]["userInfo"]["username"].clone())
        }
    };
    Ok(answer.map_err(Into::into))
}

/// The version to address a kind in.
pub async fn version_of(transport: &Transport, kind: Kind) -> Result<Result<String, Refusal>> {
    let served = if kind.is_custom() { lists::served_version(transport, kind).await? } else { Ok(None) };
    Ok(served.map(|served| served.unwrap_or(kind.api().version.into())))
}

/// The object with every field, if it exists.
pub async fn whole(transport: &Transport, object: &ObjectRef) -> Result<Result<Option<Value>, Refusal>> {
    let path = match version_of(transport, object.kind).await? {
        Ok(version) => paths::object(object, &version),
        Err(refusal) => return Ok(Err(refusal)),
    };
    Ok(match transport.send(&Request::get(path)).await?.json() {
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => Ok(None),
        outcome => outcome.map(Some),
    })
}

/// The objects without their status and their field ownership, which are most of their size.
async fn whole_list(transport: &Transport, kind: Kind, namespace: &str) -> Result<Result<Value, Refusal>> {
    let (query, mut all, mut token) =
        (Query { kind, scope: Scope::within(namespace) }, Vec::new(), String::new());
    loop {
        let path = paths::list(&query, kind.api().version, lists::PAGE_SIZE, &token);
        let mut page = match transport.send(&Request::get(path)).await?.json() {
            Ok(page) => page,
            Err(refusal) => return Ok(Err(refusal)),
        };
        token = page["metadata"]["continue"].as_str().unwrap_or_default().into();
        for mut item in page.get_mut("items").and_then(Value::as_array_mut).map_or_default(std::mem::take) {
            item["status"] = json!({"phase": item["status"]["phase"]});
            item["metadata"]["managedFields"].take();
            all.push(item);
        }
        if token.is_empty() {
            return Ok(Ok(all.into()));
        }
    }
}

async fn is_allowed(transport: &Transport, access: &Access) -> Result<Result<bool, Refusal>> {
    let (object, api) = (&access.object, access.object.kind.api());
    // A namespace is authorized as lying within itself.
    let namespace = if object.kind == Kind::Namespace { &object.name } else { &object.namespace };
    let mut spec = json!({"resourceAttributes": {
        "verb": access.verb, "group": api.group, "resource": api.plural, "subresource": access.subresource,
        "namespace": namespace, "name": object.name,
    }});
    let mut kind = "SelfSubjectAccessReview";
    if let Some((namespace, name)) = &access.account {
        kind = "SubjectAccessReview";
        spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
        spec["groups"] = json!([
            "system:authenticated",
            "system:serviceaccounts",
            format!("system:serviceaccounts:{namespace}")
        ]);
    }
    let path = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
    Ok(transport
        .send(&Request::review(&path, &review))
        .await?
        .json()
        .map(|review| review["status"]["allowed"] == true))
}

/// Why the server would refuse to apply the manifest, or else the object. An error means that it would not say.
async fn dry_run(transport: &Transport, manifest: &Value) -> Result<Result<Value, Refusal>> {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (api_version, kind) = (text("/apiVersion"), text("/kind"));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let served = match transport.send(&Request::get(paths::group_version(group, version))).await?.json() {
        Err(refusal) if refusal.status != StatusCode::NOT_FOUND => return Ok(Err(refusal)),
        served => served.ok().unwrap_or_default(),
    };
    let is_it = |resource: &&Value| {
        resource["kind"] == kind && resource["name"].as_str().is_some_and(|name| !name.contains('/'))
    };
    let Some(resource) = served["resources"].as_array().into_iter().flatten().find(is_it) else {
        return Ok(Ok(format!("it serves no {kind} in {api_version}").into()));
    };

    let namespace = if resource["namespaced"] == true { text("/metadata/namespace") } else { "" };
    let collection =
        paths::resource(group, version, namespace, resource["name"].as_str().unwrap_or_default());
    let attempt = async |method, path, force| {
        let parameters =
            [("dryRun", "All"), ("fieldValidation", "Strict"), ("fieldManager", US), ("force", force)];
        let mut request = Request {
            repeatable: true,
            ..Request::write(method, paths::with_parameters(path, &parameters), manifest)
        };
        if let Some((content_type, _)) = request.body.as_mut().filter(|_| !force.is_empty()) {
            *content_type = "application/apply-patch+yaml";
        }
        anyhow::Ok(transport.send(&request).await?.json())
    };
    let mut outcome = attempt(Method::POST, collection.clone(), "").await?;
    // It is valid as a new object. As an update it could still touch an immutable field; classes have their own check.
    if outcome.as_ref().is_err_and(|refusal| refusal.status == StatusCode::CONFLICT) {
        outcome = match kind {
            "PriorityClass" => Ok(Value::Null),
            _ => attempt(Method::PATCH, paths::member(&collection, text("/metadata/name")), "true").await?,
        };
    }
    Ok(outcome.or_else(|refusal| {
        let is_undecided = refusal.status.is_server_error()
            || refusal.status == StatusCode::TOO_MANY_REQUESTS
            || refusal.is_unauthorized();
        if is_undecided { Err(refusal) } else { Ok(refusal.message.into()) }
    }))
}
