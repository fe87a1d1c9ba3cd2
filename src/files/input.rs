//! Reads saved objects from files, folders and standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cluster_identity::ClusterIdentity;
use super::document::Document;
use super::parse::Parser;
use super::pod_files::PodFiles;
use crate::objects::{Kind, Timestamp};
use crate::pool::discovery::Pools;
use crate::pool::partial;
use crate::snapshot::saved::Contents;
use crate::snapshot::store::Store;

/// `pass_over` is told of each file that has something other than Kubernetes objects.
pub fn load(paths: &[PathBuf], pass_over: fn(&str)) -> Result<Store> {
    let parser = Parser::default();
    let mut store = Store::default();
    let mut pod_files = PodFiles::default();
    let mut identity = ClusterIdentity::default();
    for path in expand(paths)? {
        let mut contents = Contents::default();
        documents(&parser, &path)?.into_iter().for_each(|Document(document)| contents.append(document));
        if contents.strangers > 0 {
            pass_over(&name(&path));
        }
        contents.check_whole().with_context(|| format!("cannot use {}", name(&path)))?;
        identity.merge(&name(&path), &contents)?;
        pod_files.add(&path, &contents);
        store.add(contents);
    }
    if pod_files.may_be_partial() && store.saved_origin().is_none() {
        let by_contents = || store.decide(Timestamp::now(), partial::sign).value;
        if let Some(sign) = by_contents().or(pod_files.sign()) {
            store.doubt(Kind::Pod, sign.to_string());
            // The pools may be in the namespaces that were left out.
            if pod_files.sign().is_some()
                && store.decide(Timestamp::now(), |snapshot| Pools::find(snapshot, None).all.is_empty()).value
            {
                store.doubt(Kind::Deployment, sign.to_string());
            }
        }
    }
    if store.is_empty() {
        let names: Vec<String> = paths.iter().map(|path| name(path)).collect();
        bail!(
            "{} holds no nodes, pods, workloads or other objects that are read; save some with `kubectl warmpool snapshot`",
            names.join(", ")
        );
    }
    Ok(store)
}

/// The objects in these files with every field, each with the name of its file.
pub fn manifests(paths: &[PathBuf], pass_over: fn(&str)) -> Result<Vec<(String, Value)>> {
    let parser = Parser::default();
    let mut manifests = Vec::new();
    for path in expand(paths)? {
        for mut document in
            documents::<Value>(&parser, &path)?.into_iter().filter(|document| !document.is_null())
        {
            let items = document.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
            for manifest in items.unwrap_or_else(|| vec![document]) {
                if manifest["kind"] == "Kustomization"
                    || (manifest["kind"].is_null() && manifest["metadata"].is_null())
                {
                    pass_over(&name(&path));
                    continue;
                } else if !manifest["apiVersion"].is_string() || !manifest["kind"].is_string() {
                    bail!("{} holds something that lacks an apiVersion or a kind", name(&path));
                }
                let [api_version, kind] =
                    ["apiVersion", "kind"].map(|key| manifest[key].as_str().unwrap_or_default());
                Kind::validate_spelling(api_version, kind)
                    .map_err(anyhow::Error::msg)
                    .with_context(|| format!("cannot read {}", name(&path)))?;
                manifests.push((name(&path), manifest));
            }
        }
    }
    if manifests.is_empty() && !paths.is_empty() {
        bail!("{} holds no manifest", name(&paths[0]));
    }
    Ok(manifests)
}

/// A small file, such as a token.
pub fn text(path: &Path) -> io::Result<String> {
    io::read_to_string(DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?.take(1 << 20)))
}

/// The paths, with each folder replaced by the YAML and JSON files below it.
fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut inside: Vec<PathBuf> = entries
            .with_context(|| format!("cannot read {}", name(path)))?
            .iter()
            .map(|entry| entry.path())
            .collect();
        inside.retain(|path| {
            // A FIFO would never end.
            let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let is_manifest = ["yaml", "yml", "json"]
                .iter()
                .any(|known| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(known)));
            !is_hidden
                && if path.is_dir() {
                    !path.is_symlink()
                } else {
                    is_manifest && (path.is_file() || !path.exists())
                }
        });
        inside.sort();
        files.extend(expand(&inside)?);
    }
    Ok(files)
}

fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

fn documents<T: DeserializeOwned>(parser: &Parser, path: &Path) -> Result<Vec<T>> {
    let read = if path == Path::new("-") { parser.stream(io::stdin().lock()) } else { parser.file(path) };
    read.with_context(|| format!("cannot read {}", name(path)))
}
