//! Parts that many objects have in common, each held once. That halves a large cluster's memory.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};
use serde::{Deserialize, Serialize};

use super::meta::Metadata;
use super::pod_spec::PodSpec;
use super::slim::protobuf_structs;

protobuf_structs! {
    #[derive(Eq, Hash)]
    struct ImageNames {
        #[prost(string, repeated, tag = "1")] names: Vec<String>,
    }
}

/// An entry of a node's image list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeImage(Arc<ImageNames>);

impl NodeImage {
    pub fn names(&self) -> &[String] {
        &self.0.names
    }
}

impl Message for NodeImage {
    fn merge_field(
        &mut self,
        tag: u32,
        wire: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        Arc::make_mut(&mut self.0).merge_field(tag, wire, buf, context)
    }

    fn encode_raw(&self, buf: &mut impl BufMut) {
        self.0.encode_raw(buf);
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// A pod's spec, held once for all the replicas that differ only in their node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "PodSpec", into = "PodSpec")]
pub struct SharedSpec {
    pub node_name: String,
    /// Its `pinned_node` is empty.
    rest: Arc<PodSpec>,
}

impl SharedSpec {
    pub(super) fn to_mut(&mut self) -> &mut PodSpec {
        Arc::make_mut(&mut self.rest)
    }
}

impl Deref for SharedSpec {
    type Target = PodSpec;

    fn deref(&self) -> &PodSpec {
        &self.rest
    }
}

impl From<PodSpec> for SharedSpec {
    fn from(mut spec: PodSpec) -> Self {
        Self { node_name: std::mem::take(&mut spec.pinned_node), rest: Arc::new(spec) }
    }
}

impl From<SharedSpec> for PodSpec {
    fn from(SharedSpec { node_name, rest }: SharedSpec) -> Self {
        Self { pinned_node: node_name, ..Arc::unwrap_or_clone(rest) }
    }
}

impl Message for SharedSpec {
    fn merge_field(
        &mut self,
        tag: u32,
        wire: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let rest = Arc::make_mut(&mut self.rest);
        rest.merge_field(tag, wire, buf, context)?;
        if !rest.pinned_node.is_empty() {
            self.node_name = std::mem::take(&mut rest.pinned_node);
        }
        Ok(())
    }

    fn encode_raw(&self, buf: &mut impl BufMut) {
        PodSpec::from(self.clone()).encode_raw(buf);
    }

    fn encoded_len(&self) -> usize {
        PodSpec::from(self.clone()).encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// What has been seen in one round of reads, or in one file.
#[derive(Default)]
pub struct Siblings {
    /// The latest of each controller's pods, by its UID.
    specs: Mutex<HashMap<String, Arc<PodSpec>>>,
    images: Mutex<HashSet<Arc<ImageNames>>>,
}

impl Siblings {
    /// Lets the pod hold its sibling's spec in place of its own, if the two are equal.
    pub fn share_spec(&self, pod: &Metadata, spec: &mut SharedSpec) {
        let Some(controller) = pod.controller() else { return };
        let mut latest = self.specs.lock().unwrap_or_else(PoisonError::into_inner);
        match latest.get(&controller.uid) {
            Some(sibling) if *sibling == spec.rest => spec.rest = sibling.clone(),
            _ => drop(latest.insert(controller.uid.clone(), spec.rest.clone())),
        }
    }

    pub fn share_images(&self, images: &mut [NodeImage]) {
        let mut seen = self.images.lock().unwrap_or_else(PoisonError::into_inner);
        for NodeImage(image) in images {
            match seen.get(image) {
                Some(same) => *image = same.clone(),
                None => drop(seen.insert(image.clone())),
            }
        }
    }
}
