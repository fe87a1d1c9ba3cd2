//! Runs the plugin on a pseudo-terminal.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

use pty_process::blocking::{self, Pty};
use tempfile::TempDir;

use crate::plugin::KillOnDrop;
use crate::support::{eventually, until};

pub const CTRL_C: &str = "\x03";

pub struct Terminal {
    pty: Arc<Pty>,
    shown: Arc<Mutex<Vec<u8>>>,
    child: KillOnDrop,
    reader: std::thread::JoinHandle<()>,
    _home: TempDir,
}

impl Terminal {
    pub fn start(command: &Command, home: TempDir, columns: u16) -> Self {
        let (pty, pts) = blocking::open().unwrap();
        pty.resize(pty_process::Size::new(50, columns)).unwrap();
        let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let command = blocking::Command::new(command.get_program())
            .args(command.get_args())
            .env_clear()
            .envs(variables);
        let child = KillOnDrop(command.env("TERM", "xterm").current_dir(home.path()).spawn(pts).unwrap());

        let (pty, shown) = (Arc::new(pty), Arc::new(Mutex::new(Vec::new())));
        let (source, sink) = (pty.clone(), shown.clone());
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = source.as_ref().read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { pty, shown, child, reader, _home: home }
    }

    #[track_caller]
    pub fn answer(self, prompt: &str, keys: &str) -> Self {
        until(prompt, || String::from_utf8_lossy(&self.shown.lock().unwrap()).contains(prompt));
        self.pty.as_ref().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// All that was written to the terminal, escape sequences included.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        let status = eventually("the command to end", || self.child.0.try_wait().unwrap());
        self.reader.join().unwrap();
        let shown = String::from_utf8_lossy(&self.shown.lock().unwrap()).into_owned();
        assert_eq!(status.code(), Some(code), "{shown}");
        shown
    }
}
