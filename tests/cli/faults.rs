//! Breaks a change at each of its writes in turn.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::cluster::Cluster;
use crate::proxy::{Fate, Proxy};
use crate::support::api::each;
use crate::support::until;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The write is stored, and the process is killed before it hears so.
    Kill,
    /// The write is answered with an error.
    Fail,
}

/// Runs `command` with the fault at its write number `target`. Says whether it got that far.
/// A kill also cuts off the write that gives up ownership, so those are not counted.
/// Nor is a repeat, which follows whenever a controller has just written the object's status.
pub fn run_with_fault(cluster: &Cluster, command: &str, fault: Fault, target: usize) -> bool {
    let (aims, struck) = (Mutex::new(Vec::new()), Arc::new(AtomicBool::new(false)));
    let flag = struck.clone();
    let proxy = Proxy::new(cluster, move |request| {
        let mut aims = aims.lock().unwrap();
        if !request.is_write() || request.is_disowning() || aims.last() == Some(&request.aim()) {
            return Fate::Pass;
        }
        aims.push(request.aim());
        if aims.len() != target + 1 {
            return Fate::Pass;
        }
        let flag = flag.clone();
        if fault == Fault::Fail {
            flag.store(true, SeqCst);
            return Fate::Refuse(500);
        }
        Fate::LoseReply(Box::new(move || {
            flag.store(true, SeqCst);
            std::thread::sleep(Duration::from_secs(60));
        }))
    });
    let mut running = proxy.plugin(command).spawn();
    until("the fault or the end", || struck.load(SeqCst) || running.has_ended());
    match (struck.load(SeqCst), fault) {
        (false, _) => drop(running.finish().exits(0)),
        (true, Fault::Kill) => running.signal("KILL"),
        (true, Fault::Fail) => {
            drop(running.finish().exits(2).says("injected 500").says("Run the same command again"))
        }
    }
    struck.load(SeqCst)
}

/// For each write and both faults: set up, break the command, run it again from an empty home, and check.
pub fn break_each_write<T>(
    cluster: &Cluster,
    command: &str,
    writes: usize,
    set_up: impl Fn() -> T,
    check: impl Fn(T),
) {
    for fault in [Fault::Kill, Fault::Fail] {
        for target in 0..writes {
            println!("{command}: {fault:?} at write {target}");
            cluster.clear();
            let state = set_up();
            assert!(run_with_fault(cluster, command, fault, target), "it has fewer than {writes} writes");
            // After a kill, it is finished with the command that `status` prints, if there is one.
            let status = cluster.run("status -o json").exits(0).json();
            let advised = each(&status["pools"]).find_map(|pool| pool["unfinished"][0]["finish"].as_str());
            match advised.filter(|_| fault == Fault::Kill) {
                Some(advised) => cluster.kubectl(&format!("{} --yes", &advised["kubectl ".len()..])).exits(0),
                None => cluster.run(command).exits(0),
            };
            cluster.run("status").exits(0).never_says("Unfinished");
            cluster.assert_nothing_owned();
            check(state);
        }
    }
}

/// Also checks that the command has just so many writes, and that repeating it changes nothing.
pub fn rerun_finishes<T>(
    cluster: &Cluster,
    command: &str,
    writes: usize,
    set_up: impl Fn() -> T,
    check: impl Fn(T),
) {
    break_each_write(cluster, command, writes, &set_up, &check);
    cluster.clear();
    let state = set_up();
    assert!(!run_with_fault(cluster, command, Fault::Fail, writes), "it has more than {writes} writes");
    let written = cluster.writes();
    cluster.run(command).exits(0);
    assert_eq!(cluster.writes(), written, "repeating a finished command must change nothing");
    check(state);
}
