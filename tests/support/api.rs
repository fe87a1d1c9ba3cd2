//! A plain JSON client, which shares no code with the plugin.

use std::time::Duration;

use serde_json::{Value, json};
use ureq::tls::TlsConfig;

pub use super::objects::name_of;

#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    pub server: String,
    token: String,
}

/// The path of a manifest's collection.
pub fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    let root = if version == "v1" { "api" } else { "apis" };
    let within = object["metadata"]["namespace"].as_str().map_or_default(|it| format!("/namespaces/{it}"));
    format!("/{root}/{version}{within}/{plural}")
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), name_of(object))
}

/// The items of a JSON array, or none.
pub fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

impl Api {
    pub fn new(server: &str, token: &str) -> Self {
        #[allow(deprecated, reason = "ring is the provider that the plugin is built with")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            // The server names field managers after this. The harness writes as a person would.
            .user_agent("kubectl-harness")
            .timeout_global(Some(Duration::from_secs(60)))
            .tls_config(TlsConfig::builder().disable_verification(true).build());
        Self { agent: config.build().into(), server: server.into(), token: token.into() }
    }

    /// The status, content type and body of a reply.
    pub fn raw(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<(u16, String, Vec<u8>), ureq::Error> {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.server));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut reply =
            self.agent.run(request.header("Authorization", format!("Bearer {}", self.token)).body(body)?)?;
        let content_type =
            reply.headers().get("Content-Type").and_then(|it| it.to_str().ok()).unwrap_or_default().into();
        Ok((reply.status().as_u16(), content_type, reply.body_mut().with_config().read_to_vec()?))
    }

    pub fn try_send(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        match self.raw(method, path, &[("Content-Type", content_type)], body.as_bytes()) {
            Ok((200..300, _, reply)) => Ok(serde_json::from_slice(&reply).ok().unwrap_or_default()),
            Ok((status, _, reply)) => {
                Err(format!("{method} {path}: {status} {}", String::from_utf8_lossy(&reply)))
            }
            Err(error) => Err(format!("{method} {path}: {error}")),
        }
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.try_send(method, path, body) {
            Ok(reply) => reply,
            Err(error) => panic!("{error}"),
        }
    }

    pub fn find(&self, path: &str) -> Option<Value> {
        self.try_send("GET", path, &Value::Null).ok()
    }

    /// The live state of a manifest.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        self.send("GET", &path_of(object), &Value::Null)
    }

    /// The items of a list, each with its type. A list that fails has none.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let list = self.find(path).unwrap_or_default();
        let typed = |item: &Value| {
            let mut item = item.clone();
            item["apiVersion"] = list["apiVersion"].clone();
            item["kind"] = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).into();
            item
        };
        each(&list["items"]).map(typed).collect()
    }

    /// Creates the object with its namespace and its status.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        if let Some(name) = object["metadata"]["namespace"].as_str() {
            drop(self.try_send("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}})));
        }
        // Admission learns of a new class a moment after it is stored.
        let created = super::eventually("the PriorityClass", || {
            match self.try_send("POST", &collection_of(object), object) {
                Err(error) if error.contains("no PriorityClass with name") => None,
                outcome => Some(outcome),
            }
        });
        let created = created.unwrap();
        if object["status"].is_object() && object["kind"] != "Node" {
            return self.set_status(object, &object["status"]);
        }
        created
    }

    #[track_caller]
    pub fn patch(&self, object: &Value, patch: &Value) -> Value {
        self.send("PATCH", &path_of(object), patch)
    }

    #[track_caller]
    pub fn set_status(&self, object: &Value, status: &Value) -> Value {
        self.send("PATCH", &format!("{}/status", path_of(object)), &json!({"status": status}))
    }

    /// Deletes at once, if it still exists.
    pub fn delete(&self, object: &Value) {
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background", "preconditions": {"uid": object["metadata"]["uid"]}});
        drop(self.try_send("DELETE", &path_of(object), &options));
    }

    pub fn pods(&self) -> Vec<Value> {
        self.list("/api/v1/pods")
    }

    /// The pods that a workload's selector matches.
    pub fn pods_of(&self, workload: &Value) -> Vec<Value> {
        let labels = workload["spec"]["selector"]["matchLabels"].as_object().expect("a selector");
        let selector: Vec<String> =
            labels.iter().map(|(key, value)| format!("{key}%3D{}", value.as_str().unwrap())).collect();
        let namespace = workload["metadata"]["namespace"].as_str().unwrap();
        self.list(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={}", selector.join(",")))
    }

    #[track_caller]
    pub fn wait_ready(&self, workload: &Value, ready: i64) {
        super::until(&format!("{ready} ready pods of {}", name_of(workload)), || {
            let live = self.get(workload);
            live["status"]["readyReplicas"].as_i64().unwrap_or(0) == ready
                && live["status"]["observedGeneration"] == live["metadata"]["generation"]
                && self.pods_of(workload).iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        });
    }
}
