//! Our parsers on seeded random text, with the API server as the judge of what is valid.

use std::collections::BTreeSet;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::plugin::{BINARY, column};
use crate::support::api::{collection_of, each, name_of, path_of};
use crate::support::objects::*;

/// Strings of up to `most` of these pieces.
fn texts(pieces: &[&str], most: usize, count: usize) -> Vec<String> {
    let mut rng = Rng::with_seed(7);
    (0..count).map(|_| (0..rng.usize(1..=most)).map(|_| *rng.choice(pieces).unwrap()).collect()).collect()
}

/// Objects in a file, for the plugin to answer from.
struct Saved(tempfile::NamedTempFile);

impl Saved {
    fn new(objects: &[Value]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json!(objects).to_string()).unwrap();
        Self(file)
    }

    /// The command's answer, or `None` if it refuses the arguments.
    fn ask(&self, command: &str, arguments: &[&str]) -> Option<Value> {
        let mut plugin = Command::new(BINARY);
        plugin.env_clear().args([command, "-o", "json", "--from-file"]).arg(self.0.path()).args(arguments);
        let output = plugin.output().unwrap();
        std::assert_matches!(output.status.code(), Some(0..=2), "{arguments:?}: {output:?}");
        serde_json::from_slice(&output.stdout).ok()
    }
}

/// Both outcomes must be common, or the test proves little.
#[track_caller]
fn assert_mixed(valid: usize, all: usize) {
    assert!(valid * 20 > all && valid * 20 < all * 19, "{valid} of {all} were valid");
}

#[test]
fn quantities_are_read_as_the_server_reads_them() {
    let cluster = Cluster::new();
    let pieces = [
        "0", "1", "7", "25", "1", "3", ".", ".", "+", "-", "e", "E", "m", "n", "k", "K", "M", "Ki", "Gi",
        "i", "é",
    ];
    let saved = Saved::new(&[pool("cpu", 1, "1").with_pod_spec(json!({"initContainers": null}))]);
    let read = |text: &str| {
        let status = saved.ask("status", &[&format!("--requests=cpu={text}")]);
        status.map(|status| status["pools"][0]["start"]["requests"].clone())
    };
    let (texts, mut valid) = (BTreeSet::from_iter(texts(&pieces, 4, 1500)), 0);
    for text in &texts {
        // Unlike a request, this field is not rounded.
        let pod = pod("default/quantity", "0")
            .with_spec(json!({"volumes": [{"name": "v", "emptyDir": {"sizeLimit": text}}]}));
        let (theirs, ours) =
            (cluster.try_send("POST", &format!("{}?dryRun=All", collection_of(&pod)), &pod), read(text));
        // The server takes a bare suffix such as "Gi" for 0. From a user that is a slip, and the server never writes it.
        let has_number = text.trim_start_matches(['+', '-', '.']).starts_with(|it: char| it.is_ascii_digit());
        let Some(pod) = theirs.ok().filter(|_| has_number) else {
            assert_eq!(ours, None, "{text}");
            continue;
        };
        let respelled = pod["spec"]["volumes"][0]["emptyDir"]["sizeLimit"].as_str().unwrap();
        // Past 10^21 the server has no suffix left, and drops the exponent when it writes.
        let is_capped = ours == Some(json!({"cpu": i64::MAX.to_string()}));
        assert!(ours.is_some() && (is_capped || ours == read(respelled)), "{text}: {respelled}");
        valid += 1;
    }
    assert_mixed(valid, texts.len());
}

#[test]
fn selectors_select_what_the_server_selects() {
    let cluster = Cluster::new();
    let labels = [
        json!({}),
        json!({"a": "1"}),
        json!({"a": "b", "b": ""}),
        json!({"a": "11", "in": "a"}),
        json!({"b": "1"}),
    ];
    cluster.add(
        labels
            .iter()
            .enumerate()
            .map(|(index, labels)| object("v1", "Node", &format!("n{index}")).labelled(labels.clone())),
    );
    let nodes = cluster.list("/api/v1/nodes");
    let pieces = [
        "a", "a", "b", "1", "=", "==", "!=", "!", ",", " ", ">", "<", " in ", " notin ", "in", "(", ")",
        "(1,b)", "a in (1)", "/", "-",
    ];
    let (saved, texts, mut valid) = (Saved::new(&nodes), BTreeSet::from_iter(texts(&pieces, 5, 4000)), 0);
    let selected_by_server = |text: &str| {
        let query: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let list = cluster.find(&format!("/api/v1/nodes?labelSelector={query}"))?;
        Some(each(&list["items"]).map(name_of).collect::<Value>())
    };
    for text in &texts {
        let ours =
            saved.ask("status", &[&format!("--selector={text}")]).map(|it| column(&it["nodes"], "name"));
        assert_eq!(ours, selected_by_server(text), "{text:?}");
        valid += usize::from(ours.is_some());
        // The command that a preview prints has the selector as the server gets it from us.
        let preview =
            ours.as_ref().and_then(|_| saved.ask("preview-label", &[&format!("--selector={text}"), "z=1"]));
        if let Some(preview) = preview {
            let words = shlex::split(preview["commands"][0].as_str().unwrap()).unwrap();
            assert_eq!(selected_by_server(&words[4]), ours, "{text:?} became {words:?}");
        }
    }
    assert_mixed(valid, texts.len());
}

#[test]
fn label_and_taint_arguments_are_valid_when_the_server_takes_them() {
    let cluster = Cluster::new();
    let node = node("n", 1);
    cluster.add([node.clone()]);
    let saved = Saved::new(std::slice::from_ref(&node));
    let long = "x".repeat(62);
    let words =
        texts(&["a", "a", "b", "Z", "9", "9", ".", "-", "_", "/", "k8s.io/", " ", "é", &long], 3, 1200);
    let mut valid = 0;
    for (pair, effect) in
        words.chunks(2).zip(["NoSchedule", "NoExecute", "PreferNoSchedule", "noschedule"].iter().cycle())
    {
        let (key, value) = (&pair[0], &pair[1]);
        for (command, argument, patch) in [
            ("preview-label", format!("{key}={value}"), json!({"metadata": {"labels": {key: value}}})),
            (
                "preview-taint",
                format!("{key}={value}:{effect}"),
                json!({"spec": {"taints": [{"key": key, "value": value, "effect": effect}]}}),
            ),
        ] {
            let theirs = cluster.try_send("PATCH", &format!("{}?dryRun=All", path_of(&node)), &patch).is_ok();
            assert_eq!(saved.ask(command, &["n", "--", &argument]).is_some(), theirs, "{argument}");
            valid += usize::from(theirs);
        }
    }
    assert_mixed(valid, 1200);
}
