//! A loopback proxy to the real API server that can make any request go wrong.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::Plugin;
use crate::support::api::Api;
use crate::support::control_plane::{OPERATOR_TOKEN, kubeconfig};
use crate::support::stand_ins::StandIn;

pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub fn body(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// Whether it could store something.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.path.contains("dryRun=All") && !self.path.contains("reviews")
    }

    /// What it asks for. A write that is tried again after a conflict asks for the same.
    pub fn aim(&self) -> (String, Value) {
        let mut body: Value = serde_json::from_slice(&self.body).ok().unwrap_or_default();
        for version in ["/metadata/resourceVersion", "/preconditions/resourceVersion"] {
            body.pointer_mut(version).map(Value::take);
        }
        (format!("{} {}", self.method, self.path), body)
    }

    /// Whether it is the write that follows each other one, and gives up its field ownership.
    pub fn is_disowning(&self) -> bool {
        self.is_write() && self.body().contains("managedFields")
    }
}

/// The status code, content type and body of a response.
type Response = (u16, String, Vec<u8>);

/// The API server's response to each distinct read. Runs that share a cache see the same cluster state.
#[derive(Clone, Default)]
pub struct ResponseCache(Arc<Mutex<HashMap<String, Response>>>);

impl ResponseCache {
    /// Returns the cached response to `request`, and calls `fetch` if there is none.
    fn get_or_fetch(&self, request: &Request, fetch: impl FnOnce() -> Option<Response>) -> Option<Response> {
        let accept = request.headers.iter().find(|(name, _)| name == "accept");
        let key = format!("{} {} {accept:?} {}", request.method, request.path, request.body());
        if let Some(response) = self.0.lock().unwrap().get(&key) {
            return Some(response.clone());
        }
        let response = fetch()?;
        Some(self.0.lock().unwrap().entry(key).or_insert(response).clone())
    }
}

pub enum Fate {
    Pass,
    /// Passes it on, but asks for JSON.
    PassAsJson,
    /// Answers a read from this cache, and passes it on only the first time.
    PassCached(ResponseCache),
    /// The server never sees it, and the client gets this status.
    Refuse(u16),
    /// The server never sees it, and the client gets this text as a success.
    Reply(String),
    /// The server acts on it, and then this runs and the connection is closed without a reply.
    LoseReply(Box<dyn FnOnce()>),
    Reset,
    Truncate,
    Stall,
}

pub struct Proxy {
    pub kubeconfig: Value,
    _accepting: StandIn,
}

impl Proxy {
    pub fn new(cluster: &Cluster, decide: impl Fn(&Request) -> Fate + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let kubeconfig = kubeconfig(
            json!({"server": format!("http://{}", listener.local_addr().unwrap())}),
            json!({"token": "secret"}),
        );
        let (api, decide) = (Api::new(&cluster.server, OPERATOR_TOKEN), Arc::new(decide));
        let accepting = StandIn::repeat(2, move || {
            while let Ok((stream, _)) = listener.accept() {
                let (api, decide) = (api.clone(), decide.clone());
                std::thread::spawn(move || serve(&stream, &api, &*decide));
            }
        });
        Self { kubeconfig, _accepting: accepting }
    }

    pub fn plugin(&self, arguments: &str) -> Plugin {
        Plugin::new(arguments).kubeconfig(&self.kubeconfig)
    }
}

pub fn read_request(reader: &mut impl BufRead) -> Option<Request> {
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else { return None };
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: Vec<(String, String)> = lines.filter_map(header).collect();
    let length = headers
        .iter()
        .find(|(name, _)| name == "content-length")
        .map_or(0, |(_, value)| value.parse().unwrap());
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    Some(Request { method: method.into(), path: path.into(), headers, body })
}

fn serve(mut stream: &TcpStream, api: &Api, decide: &dyn Fn(&Request) -> Fate) -> Option<()> {
    stream.set_nonblocking(false).and(stream.set_nodelay(true)).ok()?;
    let mut reader = BufReader::new(stream);
    loop {
        let request = read_request(&mut reader)?;
        let fate = decide(&request);
        let forward = || {
            let is_passed = |name: &str| {
                name == "content-type"
                    || name.starts_with("impersonate")
                    || (name == "accept" && !matches!(fate, Fate::PassAsJson))
            };
            let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
            api.raw(
                &request.method,
                &request.path,
                &headers.filter(|(name, _)| is_passed(name)).collect::<Vec<_>>(),
                &request.body,
            )
            .ok()
        };
        let (status, content_type, body) = match fate {
            Fate::Reset => return None,
            Fate::Stall => return reader.read_to_end(&mut Vec::new()).ok().map(drop),
            Fate::Refuse(code) => {
                let why = if code == 403 { "it is forbidden: User \"u\" meets " } else { "" };
                let status =
                    json!({"kind": "Status", "code": code, "message": format!("{why}injected {code}")});
                (code, "application/json".into(), status.to_string().into_bytes())
            }
            Fate::Reply(ref text) => (200, "text/plain".into(), text.clone().into_bytes()),
            Fate::PassCached(ref cache) => cache.get_or_fetch(&request, forward)?,
            _ => forward()?,
        };
        let retry = match status {
            429 => "Retry-After: 1\r\n",
            503 => "Retry-After: 0\r\n",
            _ => "",
        };
        let head = format!(
            "HTTP/1.1 {status} X\r\nContent-Type: {content_type}\r\n{retry}Content-Length: {}\r\n\r\n",
            body.len()
        );
        match fate {
            Fate::LoseReply(then) => {
                then();
                return None;
            }
            Fate::Truncate => {
                return stream.write_all(&[head.as_bytes(), &body[..body.len() / 2]].concat()).ok();
            }
            _ => stream.write_all(&[head.as_bytes(), &body].concat()).ok()?,
        }
    }
}
