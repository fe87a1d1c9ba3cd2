//! The URL paths of objects and lists. Names from users and from the cluster are escaped here.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::objects::{Kind, ObjectRef};
use crate::snapshot::{Filter, Query};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

fn segment(name: &str) -> String {
    // Servers and proxies resolve dot segments even when escaped. No object has such a name.
    let name = if matches!(name, "" | "." | "..") { "~" } else { name };
    utf8_percent_encode(name, ESCAPED).to_string()
}

pub fn group_version(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", segment(version))
    } else {
        format!("/apis/{}/{}", segment(group), segment(version))
    }
}

/// An empty namespace means all of them.
pub fn resource(group: &str, version: &str, namespace: &str, plural: &str) -> String {
    let within =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", segment(namespace)) };
    format!("{}{within}/{}", group_version(group, version), segment(plural))
}

pub fn collection(kind: Kind, version: &str, namespace: &str) -> String {
    let api = kind.api();
    resource(api.group, version, if api.namespaced { namespace } else { "" }, api.plural)
}

pub fn object(object: &ObjectRef, version: &str) -> String {
    member(&collection(object.kind, version, &object.namespace), &object.name)
}

pub fn member(collection: &str, name: &str) -> String {
    format!("{collection}/{}", segment(name))
}

pub fn with_parameters(path: String, parameters: &[(&str, &str)]) -> String {
    let set = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(set).finish() {
        none if none.is_empty() => path,
        parameters => format!("{path}?{parameters}"),
    }
}

/// The one object that a query names, which needs only the `get` permission.
pub fn single_object(query: &Query) -> Option<ObjectRef> {
    let Some(Filter::Name(name)) = &query.scope.filter else { return None };
    let namespace = query.scope.namespace.as_deref().or((!query.kind.api().namespaced).then_some(""))?;
    Some(ObjectRef::new(query.kind, namespace, name))
}

pub fn list(query: &Query, version: &str, limit: usize, token: &str) -> String {
    let field = |name: &str, value: &str| {
        (
            "fieldSelector",
            format!("{name}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")),
        )
    };
    let (parameter, selector) = match &query.scope.filter {
        Some(Filter::Name(name)) => field("metadata.name", name),
        Some(Filter::Node(node)) => field("spec.nodeName", node),
        Some(Filter::Reason(reason)) => field("reason", reason),
        Some(Filter::Labels(selector)) => ("labelSelector", selector.to_string()),
        Some(Filter::PriorityClass(_) | Filter::NoDeployment) | None => ("", String::new()),
    };
    let path = collection(query.kind, version, query.scope.namespace.as_deref().unwrap_or_default());
    with_parameters(path, &[(parameter, &selector), ("limit", &limit.to_string()), ("continue", token)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Scope;

    #[test]
    fn names_cannot_leave_their_place_in_a_url() {
        let map = |name| object(&ObjectRef::new(Kind::ConfigMap, "a", name), "v1");
        assert_eq!(map("../secrets/x?y"), "/api/v1/namespaces/a/configmaps/..%2Fsecrets%2Fx%3Fy");
        assert_eq!(map(".."), "/api/v1/namespaces/a/configmaps/%7E");
        let pods = Query { kind: Kind::Pod, scope: Scope::on_node("a,b=c&d") };
        assert_eq!(
            list(&pods, "v1", 5, ""),
            "/api/v1/pods?fieldSelector=spec.nodeName%3Da%5C%2Cb%5C%3Dc%26d&limit=5"
        );
    }
}
