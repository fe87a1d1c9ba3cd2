//! Decodes the API server's replies, which are protobuf for the large kinds and JSON for the rest.

use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::objects::{Kind, Object};

pub const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";
const PROTOBUF_PREFIX: &[u8] = b"k8s\0";

/// `runtime.Unknown`, which wraps every protobuf reply.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

#[derive(Message)]
struct ProtobufList {
    #[prost(message, required, tag = "1")]
    metadata: ListMeta,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    items: Vec<Bytes>,
}

#[derive(Deserialize)]
struct JsonList<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    /// The token for the next page, or nothing on the last.
    #[prost(string, tag = "3")]
    pub r#continue: String,
    #[prost(int64, optional, tag = "4")]
    pub remaining_item_count: Option<i64>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Status {
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(message, required, tag = "5")]
    pub details: Details,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Details {
    #[prost(string, tag = "1")]
    pub name: String,
}

fn protobuf(body: &Bytes) -> Result<Option<Bytes>> {
    let wrapped =
        body.starts_with(PROTOBUF_PREFIX).then(|| Envelope::decode(body.slice(PROTOBUF_PREFIX.len()..)));
    Ok(wrapped.transpose()?.map(|envelope| envelope.raw))
}

pub fn status(body: &Bytes) -> Option<Status> {
    protobuf(body).ok()?.map_or_else(|| serde_json::from_slice(body).ok(), |raw| Status::decode(raw).ok())
}

/// One page of a list, split into items that are yet to be decoded.
pub struct Page {
    pub metadata: ListMeta,
    items: Vec<Bytes>,
    is_protobuf: bool,
}

impl Page {
    pub fn of_list(body: &Bytes) -> Result<Self> {
        if let Some(raw) = protobuf(body)? {
            let ProtobufList { metadata, items } = ProtobufList::decode(raw)?;
            return Ok(Self { metadata, items, is_protobuf: true });
        }
        let JsonList { metadata, items } = serde_json::from_slice(body)?;
        let items = items.into_iter().flatten().map(|item| body.slice_ref(item.get().as_bytes())).collect();
        Ok(Self { metadata, items, is_protobuf: false })
    }

    pub fn of_object(body: &Bytes) -> Result<Self> {
        let raw = protobuf(body)?;
        Ok(Self {
            metadata: ListMeta::default(),
            is_protobuf: raw.is_some(),
            items: vec![raw.unwrap_or(body.clone())],
        })
    }

    pub fn objects(self, kind: Kind) -> impl Iterator<Item = Result<Object>> {
        self.items.into_iter().map(move |item| match self.is_protobuf {
            true => Ok(Object::decode(kind, &item).context("unexpected protobuf")??),
            false => Ok(Object::read(kind, &mut serde_json::Deserializer::from_slice(&item))?),
        })
    }
}
