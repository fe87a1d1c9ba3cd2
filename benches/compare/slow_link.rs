//! A relay on loopback that adds the round trip of a distant cluster.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const ONE_WAY: Duration = Duration::from_millis(20);

/// Returns the relay's address.
pub fn start(server: &str) -> String {
    let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.replace("https://", ""));
    let address = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for near in listener.incoming().map(Result::unwrap) {
            let far = TcpStream::connect(&server).unwrap();
            // TCP's own handshake would take a round trip too.
            carry(near.try_clone().unwrap(), far.try_clone().unwrap(), 2 * ONE_WAY);
            carry(far, near, Duration::ZERO);
        }
    });
    address
}

fn carry(mut from: TcpStream, mut to: TcpStream, handshake: Duration) {
    let (send, receive) = mpsc::channel::<(Instant, Vec<u8>)>();
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        thread::sleep(handshake);
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(send.send((Instant::now() + ONE_WAY, buffer[..length].to_vec())));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in receive {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            drop(to.write_all(&bytes));
        }
        drop(to.shutdown(Shutdown::Write));
    });
}
