//! Kubernetes' own rules for where a pod can run. No I/O.

pub mod admission;
pub mod affinity;
pub mod authorization;
pub mod daemons;
mod entry;
pub mod fit;
pub mod matching;
pub mod neighbours;
pub mod owner;
pub mod peers;
pub mod ports;
pub mod priority;
pub mod quota;
pub mod requests;
pub mod taints;
pub mod volumes;

pub use entry::{Obstacle, is_open_to, obstacle, suits, topology_keys};
