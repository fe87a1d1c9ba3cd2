//! A real Prometheus on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::api::Api;
use super::control_plane::{free_ports, without_proxies};
use super::series::Series;
use super::{binaries, until};

const VERSION: &str = "2.34.0";

// The messages of the remote write protocol.
#[derive(prost::Message)]
struct Stored {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(prost::Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(prost::Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    millis: i64,
}

pub struct Prometheus {
    pub api: Api,
    /// A shell that ends the server when its stdin closes, as it does even if the tests are killed.
    guard: Child,
    _folder: TempDir,
}

impl Prometheus {
    pub fn start(config: &Value) -> Self {
        let (folder, [port]) = (tempfile::tempdir().unwrap(), free_ports());
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#""$@" & read -r _; kill -9 $!; wait"#, "sh"])
            .arg(binaries::find("prometheus", &[("prometheus", VERSION)]));
        shell.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        // With blocks so long it takes samples of any age, and keeps them.
        shell.args(
            ["min-block-duration", "max-block-duration", "retention.time"]
                .map(|it| format!("--storage.tsdb.{it}=1y")),
        );
        shell.arg("--web.enable-remote-write-receiver");
        without_proxies(&mut shell).current_dir(&folder).stdin(Stdio::piped()).stderr(Stdio::null());
        let (api, guard) = (Api::new(&format!("http://127.0.0.1:{port}"), ""), shell.spawn().unwrap());
        until("Prometheus", || api.find("/-/ready").is_some());
        Self { api, guard, _folder: folder }
    }

    /// Stores a sample of each series for each scrape, with these labels of the scrape's own.
    pub fn store(&self, series: &[Series], scrapes: &[i64], added: &[(&str, &str)]) {
        let mut batch = Vec::new();
        let flush = |batch: &mut Vec<u8>| {
            let body = snap::raw::Encoder::new().compress_vec(&std::mem::take(batch)).unwrap();
            let (status, _, reply) = self.api.raw("POST", "/api/v1/write", &[], &body).unwrap();
            assert_eq!(status, 204, "{}", String::from_utf8_lossy(&reply));
        };
        for Series { labels, time, value } in series {
            let is_clashing = |name: &str| added.iter().any(|(own, _)| *own == name);
            let own = labels.iter().map(|(name, value)| {
                (if is_clashing(name) { format!("exported_{name}") } else { name.clone() }, value.clone())
            });
            let all = BTreeMap::from_iter(
                own.chain(added.iter().map(|(name, value)| (name.to_string(), value.to_string()))),
            );
            let [first, end] = [time.start, time.end].map(|edge| scrapes.partition_point(|it| *it < edge));
            let stored = Stored {
                labels: all
                    .into_iter()
                    .filter(|(_, value)| !value.is_empty())
                    .map(|(name, value)| Label { name, value })
                    .collect(),
                samples: scrapes[first..end.max(first)]
                    .iter()
                    .map(|it| Sample { value: *value, millis: it * 1000 })
                    .collect(),
            };
            prost::encoding::message::encode(1, &stored, &mut batch);
            if batch.len() > 2_000_000 {
                flush(&mut batch);
            }
        }
        flush(&mut batch);
    }

    pub fn query(&self, query: &str) -> Value {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        self.api.send("GET", &format!("/api/v1/query?query={query}"), &Value::Null)["data"]["result"].take()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        drop(self.guard.wait());
    }
}
