//! Runs the plugin's binary with a cleared environment and a home folder of its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{binaries, control_plane, until, within_patience};
use crate::terminal::Terminal;

pub const BINARY: &str = env!("CARGO_BIN_EXE_kubectl-warmpool");

pub struct Plugin {
    command: Command,
    home: TempDir,
}

impl Plugin {
    pub fn new(arguments: &str) -> Self {
        Self::program(BINARY, arguments)
    }

    pub fn kubectl(arguments: &str) -> Self {
        Self::program(binaries::path("kubectl"), arguments)
    }

    /// A shell command, with kubectl and the plugin on its PATH.
    pub fn shell(script: &str) -> Self {
        let mut shell = Self::program("sh", "-c");
        shell.command.arg(script);
        shell
    }

    fn program(program: impl AsRef<OsStr>, arguments: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .env_clear()
            .current_dir(home.path())
            .stdin(std::process::Stdio::null());
        command.env("HOME", home.path()).env("KUBECONFIG", home.path().join("kubeconfig"));
        command.env("PATH", control_plane::search_path(Path::new(BINARY).parent().unwrap()));
        Self { command, home }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Puts a file in the working folder. Scripts become executable.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &contents).unwrap();
        if contents.as_ref().starts_with(b"#!") {
            // A file that this process has open for writing can leak into a child and be busy, so copy it.
            let script = r#"cp "$1" "$1.new" && chmod +x "$1.new" && mv "$1.new" "$1""#;
            assert!(Command::new("sh").args(["-c", script, "sh"]).arg(&path).status().unwrap().success());
        }
        self
    }

    pub fn kubeconfig(self, config: &Value) -> Self {
        let path = self.home.path().join("kubeconfig");
        self.file("kubeconfig", config.to_string()).env("KUBECONFIG", path)
    }

    pub fn stdin(self, contents: impl AsRef<[u8]>) -> Self {
        let mut plugin = self.file(".stdin", contents);
        plugin.command.stdin(File::open(plugin.home.path().join(".stdin")).unwrap());
        plugin
    }

    pub fn on_terminal(self, columns: u16) -> Terminal {
        Terminal::start(&self.command, self.home, columns)
    }

    pub fn spawn(mut self) -> Running {
        let [stdout, stderr] =
            [".stdout", ".stderr"].map(|name| File::create(self.home.path().join(name)).unwrap());
        Running {
            child: KillOnDrop(self.command.stdout(stdout).stderr(stderr).spawn().unwrap()),
            home: self.home,
        }
    }

    pub fn run(self) -> Ran {
        self.spawn().finish()
    }
}

pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

pub struct Running {
    child: KillOnDrop,
    home: TempDir,
}

impl Running {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.path().join(name)).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        until(text, || self.read(".stdout").contains(text) || self.read(".stderr").contains(text));
    }

    pub fn stderr(&self) -> String {
        self.read(".stderr")
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.0.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.child.0.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn finish(mut self) -> Ran {
        let ended = within_patience(|| self.child.0.try_wait().unwrap());
        let status = ended.unwrap_or_else(|| panic!("the command does not end:\n{}", self.read(".stderr")));
        Ran {
            code: status.code(),
            stdout: self.read(".stdout"),
            stderr: self.read(".stderr"),
            home: self.home,
        }
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    home: TempDir,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Looks in both streams, whatever the line breaks.
    fn has(&self, text: &str) -> bool {
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        words(&self.stdout).contains(&words(text)) || words(&self.stderr).contains(&words(text))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.has(text), "expected {text:?} in:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.has(text), "did not expect {text:?} in:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr))
    }

    /// The backup that the command says it saved.
    #[track_caller]
    pub fn backup(&self) -> PathBuf {
        let line = self.stderr.lines().find_map(|line| line.strip_prefix("Saved what will be deleted to "));
        line.expect("a backup").into()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }
}

/// One field of each item of a JSON array.
pub fn column(items: &Value, field: &str) -> Value {
    items
        .as_array()
        .unwrap_or_else(|| panic!("not an array: {items}"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}
