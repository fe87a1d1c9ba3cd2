//! Answers queries from the API server.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::try_join_all;
use http::StatusCode;

use super::transport::{JSON, Refusal, Request, Transport};
use super::{paths, wire};
use crate::objects::{Kind, Object, Siblings};
use crate::snapshot::{Answer, Cause, Filter, Query, Scope};

pub const PAGE_SIZE: usize = 500;
/// From this many nodes on, and half of the cluster, one paged list is cheaper than a request a node.
const MANY_NODES: usize = 200;

/// Runs the queries side by side. An error means that the server cannot be used at all.
pub async fn answer_all(transport: &Transport, mut queries: BTreeSet<Query>) -> Result<Vec<(Query, Answer)>> {
    let siblings = &Arc::new(Siblings::default());
    let per_node = queries.iter().filter(|query| node_of(query).is_some()).count();
    let at_once =
        per_node >= MANY_NODES && node_count(transport).await?.is_some_and(|all| per_node * 2 >= all);
    let by_node: Vec<Query> = queries.extract_if(.., |query| at_once && node_of(query).is_some()).collect();

    let each = queries
        .into_iter()
        .map(async |query| Ok((query.clone(), answer(transport, &query, siblings).await?)));
    let (mut answers, split) =
        tokio::try_join!(try_join_all(each), split_all_pods(transport, by_node, siblings))?;
    answers.extend(split);
    Ok(answers)
}

fn node_of(query: &Query) -> Option<&str> {
    match &query.scope {
        Scope { namespace: None, filter: Some(Filter::Node(node)) } if !node.is_empty() => Some(node),
        _ => None,
    }
}

async fn node_count(transport: &Transport) -> Result<Option<usize>> {
    let query = Query { kind: Kind::Node, scope: Scope::all() };
    let body = transport.send(&request(query.kind, paths::list(&query, "v1", 1, ""))).await?.success().ok();
    Ok(body.and_then(|body| {
        usize::try_from(wire::Page::of_list(&body).ok()?.metadata.remaining_item_count? + 1).ok()
    }))
}

async fn split_all_pods(
    transport: &Transport,
    queries: Vec<Query>,
    siblings: &Arc<Siblings>,
) -> Result<Vec<(Query, Answer)>> {
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let all = answer(transport, &Query { kind: Kind::Pod, scope: Scope::all() }, siblings).await?;
    let Answer::Read(pods) = all else {
        return Ok(queries.into_iter().map(|query| (query, all.clone())).collect());
    };
    let mut by_node = HashMap::<&str, Vec<Arc<Object>>>::new();
    for object in &pods {
        if let Object::Pod(pod) = object.as_ref() {
            by_node.entry(&pod.spec.node_name).or_default().push(object.clone());
        }
    }
    let mut take = |query: &Query| node_of(query).and_then(|node| by_node.remove(node)).unwrap_or_default();
    Ok(queries.into_iter().map(|query| (query.clone(), Answer::Read(take(&query)))).collect())
}

enum Failure {
    Refused(Refusal),
    Unreadable(anyhow::Error),
}

async fn answer(transport: &Transport, query: &Query, siblings: &Arc<Siblings>) -> Result<Answer> {
    let mut outcome = read(transport, query, query.kind.api().version, siblings).await?;
    match &outcome {
        // A list that outlives its continue token starts again, rather than mix two states.
        Err(Failure::Refused(refusal)) if refusal.status == StatusCode::GONE => {
            outcome = read(transport, query, query.kind.api().version, siblings).await?;
        }
        // Authorization comes before routing, so a 403 does not prove that the kind exists.
        Err(Failure::Refused(refusal))
            if query.kind.is_custom() && matches!(refusal.status.as_u16(), 403 | 404) =>
        {
            match served_version(transport, query.kind).await? {
                Ok(None) => return Ok(Answer::NotInstalled),
                Ok(Some(version)) if refusal.status == StatusCode::NOT_FOUND => {
                    outcome = read(transport, query, &version, siblings).await?
                }
                Ok(Some(_)) => {}
                // Then it is not even known whether the kind exists.
                Err(refusal) => return Ok(Answer::Unavailable(Cause::Failed(refusal.message))),
            }
        }
        _ => {}
    }
    Ok(match outcome {
        Ok(objects) => Answer::Read(objects),
        Err(Failure::Refused(refusal)) => Answer::Unavailable(refusal.into()),
        Err(Failure::Unreadable(error)) => {
            let message = transport.hide_credentials(&format!("the reply cannot be read: {error}")).await;
            Answer::Unavailable(Cause::Failed(message))
        }
    })
}

/// The version in which the server serves a custom kind, ours for preference.
pub async fn served_version(transport: &Transport, kind: Kind) -> Result<Result<Option<String>, Refusal>> {
    let api = kind.api();
    let group = match transport.send(&Request::get(format!("/apis/{}", api.group))).await?.json() {
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => return Ok(Ok(None)),
        Err(refusal) => return Ok(Err(refusal)),
        Ok(group) => group,
    };
    let mut versions: Vec<&str> =
        group["versions"].as_array().into_iter().flatten().filter_map(|it| it["version"].as_str()).collect();
    versions.sort_by_key(|version| *version != api.version);
    for version in versions {
        let resources =
            match transport.send(&Request::get(paths::group_version(api.group, version))).await?.json() {
                Ok(resources) => resources,
                Err(refusal) => return Ok(Err(refusal)),
            };
        if resources["resources"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|resource| resource["name"] == api.plural)
        {
            return Ok(Ok(Some(version.into())));
        }
    }
    Ok(Ok(None))
}

fn request(kind: Kind, path: String) -> Request {
    Request { accept: if kind.has_protobuf() { wire::PROTOBUF_OR_JSON } else { JSON }, ..Request::get(path) }
}

async fn read(
    transport: &Transport,
    query: &Query,
    version: &str,
    siblings: &Arc<Siblings>,
) -> Result<Result<Vec<Arc<Object>>, Failure>> {
    let single = paths::single_object(query);
    let mut decoding = Vec::new();
    let mut token = String::new();
    loop {
        let path = single
            .as_ref()
            .map_or_else(|| paths::list(query, version, PAGE_SIZE, &token), |it| paths::object(it, version));
        let body = match transport.send(&request(query.kind, path)).await?.success() {
            Ok(body) => body,
            Err(refusal) if refusal.status == StatusCode::NOT_FOUND && refusal.names_object => break,
            Err(refusal) => return Ok(Err(Failure::Refused(refusal))),
        };
        let page =
            match if single.is_some() { wire::Page::of_object(&body) } else { wire::Page::of_list(&body) } {
                Ok(page) => page,
                Err(error) => return Ok(Err(Failure::Unreadable(error))),
            };
        token.clone_from(&page.metadata.r#continue);
        // Each page is slimmed on another thread while the next one is on its way.
        let (Query { kind, scope }, siblings) = (query.clone(), siblings.clone());
        decoding.push(tokio::spawn(async move {
            let wanted = page
                .objects(kind)
                .filter(|object| object.as_ref().map_or(true, |object| scope.contains(object)));
            wanted.map(|object| object.map(|it| Arc::new(it.sharing(&siblings)))).collect::<Result<Vec<_>>>()
        }));
        if token.is_empty() {
            break;
        }
    }
    let pages = try_join_all(decoding).await?.into_iter().collect::<Result<Vec<_>>>();
    Ok(pages.map(|pages| pages.concat()).map_err(Failure::Unreadable))
}
