//! Saved objects, manifests and backups on disk.

pub mod backup;
pub mod cluster_identity;
mod document;
pub mod input;
mod parse;
mod pod_files;
