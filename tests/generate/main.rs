//! `doorstep pair` and `doorstep manifests`, through the built binary. Needs no root and no cluster.

mod exposure;
mod folders;
mod keys;
mod objects;
mod pair;
mod prune;
mod refusals;
mod remove;
mod siblings;
mod standby;
mod weakening;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// An app that needs no more flags, but has no URL yet.
const APP: &str = "manifests --listen 192.0.2.20:9119 --upstream 127.0.0.1:9119 --allow 192.0.2.0/28";
const URL: &str = "--public-url https://app.example.org";

struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn fails(self, code: i32, words: &str) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "expected `{words}`, got: {}", self.stderr);
        assert!(self.stderr.contains(words), "expected `{words}` in: {}", self.stderr);
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// A folder to run commands in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    /// The arguments are split as a shell would.
    fn run(&self, arguments: &str) -> Outcome {
        self.run_after("true", arguments)
    }

    /// First runs a shell command, such as `umask 0`, in the same process.
    fn run_after(&self, preamble: &str, arguments: &str) -> Outcome {
        let output = Command::new("/bin/sh")
            .args(["-c", &format!("{preamble}; exec \"$@\""), "sh", env!("CARGO_BIN_EXE_doorstep")])
            .args(shlex::split(arguments).unwrap())
            .env_clear()
            .envs(std::env::vars().filter(|(name, _)| name.starts_with("QEMU_")))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Every entry of a folder, with a file's text.
    fn contents(&self, folder: &str) -> BTreeMap<String, String> {
        let entry = |path: &Path| {
            (path.file_name().unwrap().to_str().unwrap().to_owned(), fs::read_to_string(path).unwrap_or_default())
        };
        fs::read_dir(self.path(folder)).unwrap().map(|found| entry(&found.unwrap().path())).collect()
    }

    /// Writes `doorstep.toml`, with an app for each name and URL.
    fn settings(&self, apps: &[(&str, &str)]) -> String {
        let mut text = "allow = \"192.0.2.0/28\"\n".to_owned();
        for (port, (name, url)) in (9001..).zip(apps) {
            text += &format!("[apps.{name}]\nlisten = \"192.0.2.20:{port}\"\nupstream = \"127.0.0.1:{port}\"\n");
            text += &format!("public_url = \"{url}\"\n");
        }
        self.write("doorstep.toml", &text);
        text
    }
}
