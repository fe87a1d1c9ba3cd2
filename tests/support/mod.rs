//! A real control plane on loopback, for the tests, the demo and the benchmark.
//!
//! etcd, kube-apiserver, kube-scheduler and kube-controller-manager are the real programs.
//! The kubelet, CPA and the node autoscaler are stand-ins.

pub mod api;
pub mod binaries;
pub mod control_plane;
pub mod crds;
pub mod habits;
pub mod hyperpod;
pub mod objects;
pub mod past;
pub mod prometheus;
pub mod series;
pub mod stand_ins;
pub mod world;

use std::time::{Duration, Instant};

/// Polls until `check` gives a value. The limit is long because it only ends a test that has failed.
pub fn within_patience<T>(mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        match check() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    match within_patience(check) {
        Some(value) => value,
        None => panic!("gave up waiting for {what}"),
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
