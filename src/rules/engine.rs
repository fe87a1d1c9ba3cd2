//! The engine, against a server on which no object exists.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::change::goal::Goal;
use crate::change::plan::Plan;
use crate::cluster::{Cluster, ConnectionFlags};
use crate::engine::run::Run;
use crate::objects::{Kind, ObjectRef};

fn empty_server() -> String {
    const BODY: &str = r#"{"message": "not found", "details": {"name": "any"}}"#;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            drop(write!(
                stream,
                "HTTP/1.1 404 X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{BODY}",
                BODY.len()
            ));
        }
    });
    address
}

#[test]
fn plans_run_side_by_side_and_an_interrupt_stops_only_its_own() {
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let flags = ConnectionFlags {
        kubeconfig: Some(kubeconfig.path().into()),
        server: Some(empty_server()),
        ..Default::default()
    };
    let cluster = Cluster::connect(&flags).unwrap();
    let mut plan = Plan::default();
    plan.wait(Goal::Gone(BTreeMap::from([(ObjectRef::new(Kind::Pod, "a", "b"), "uid".into())])));

    let run = |is_interrupted: bool| {
        let interrupted = &AtomicBool::new(is_interrupted);
        let run = Run { cluster: &cluster, timeout: Duration::ZERO, interrupted, report: &|_| {} };
        [(); 3].map(|()| run.plan(&plan).is_ok())
    };
    let ended = std::thread::scope(|threads| {
        [false, true, false].map(|it| threads.spawn(move || run(it))).map(|it| it.join().unwrap())
    });
    assert_eq!(ended, [[true; 3], [false; 3], [true; 3]]);
}
