use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::until;

/// `DOORSTEP_BIN` names another build to test, such as a release build.
fn binary() -> String {
    std::env::var("DOORSTEP_BIN").unwrap_or(env!("CARGO_BIN_EXE_doorstep").into())
}

/// The binary, with none of the caller's settings in its environment.
pub fn doorstep(args: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.env_clear().envs(std::env::vars().filter(|(name, _)| name.starts_with("QEMU_"))).args(args);
    command
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn fails(&self, code: i32, words: &[&str]) {
        assert!(
            self.code == code && words.iter().all(|word| self.err.contains(word)),
            "{words:?} in {}\n{self:?}",
            self.err
        );
    }
}

pub fn run(command: &mut Command) -> Output {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// `doorstep run` in a folder of its own.
pub struct Proxy {
    folder: TempDir,
    child: Option<Child>,
    log: Arc<Mutex<String>>,
}

impl Proxy {
    pub fn prepare(settings: &str) -> Self {
        let proxy = Self { folder: TempDir::new().unwrap(), child: None, log: Arc::default() };
        proxy.configure(settings);
        proxy
    }

    pub async fn start(settings: &str) -> Self {
        let mut proxy = Self::prepare(settings);
        proxy.launch(|_| {}).await;
        proxy
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn configure(&self, settings: &str) {
        self.write("doorstep.toml", format!("control_socket = 'control.sock'\n{settings}"));
    }

    pub fn settings(&self) -> String {
        std::fs::read_to_string(self.path("doorstep.toml")).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = doorstep(args);
        command.arg("--config").arg(self.path("doorstep.toml"));
        command
    }

    pub async fn launch(&mut self, change: impl FnOnce(&mut Command)) {
        let mut command = self.command(&["run"]);
        change(command.stdin(Stdio::null()).stderr(Stdio::piped()));
        let mut child = command.spawn().unwrap();
        let log = self.log.clone();
        if let Some(stderr) = child.stderr.take() {
            let lines = BufReader::new(stderr).lines().map_while(Result::ok);
            std::thread::spawn(move || lines.for_each(|line| *log.lock().unwrap() += &(line + "\n")));
        }
        self.child = Some(child);
        until("the proxy to start", async || {
            assert!(self.is_running(), "the proxy exited");
            self.control("health").await.is_some()
        })
        .await;
    }

    /// With this hard limit on open files, and a soft limit below it.
    pub async fn launch_with_descriptors(&mut self, limit: u32) {
        let mut shell = Command::new("sh");
        let script =
            format!(r#"unset DOORSTEP_BIN; ulimit -Sn 64 && ulimit -Hn {limit} && exec "$0" run --config "$1""#);
        shell.args(["-c", &script, &binary()]).arg(self.path("doorstep.toml")).stderr(Stdio::piped());
        self.launch(|command| *command = shell).await;
    }

    /// Asks the control socket without starting a process, for tests that poll.
    async fn control(&self, command: &str) -> Option<Value> {
        let mut socket = tokio::net::UnixStream::connect(self.path("control.sock")).await.ok()?;
        super::write(&mut socket, format!("{command}\n")).await;
        serde_json::from_str(&super::read_to_close(&mut socket).await.0).ok()
    }

    pub async fn status(&self) -> Value {
        self.control("status").await.unwrap()
    }

    /// One of the first app's counts, such as `/tunnels_open`.
    pub async fn count(&self, pointer: &str) -> u64 {
        self.status().await["apps"][0]["counts"].pointer(pointer).unwrap().as_u64().unwrap()
    }

    pub async fn await_count(&self, pointer: &str, count: u64) {
        until(pointer, async || self.count(pointer).await == count).await;
    }

    /// Waits until a count has risen and stopped, as it does once every buffer on the way is full.
    pub async fn await_standstill(&self, pointer: &str) {
        let mut before = 0;
        until("every buffer to fill", async || {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            let now = self.count(pointer).await;
            std::mem::replace(&mut before, now) == now && now > 0
        })
        .await;
    }

    pub async fn cli(&self, args: &[&str]) -> Output {
        let mut command = self.command(args);
        tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap()
    }

    /// Replaces text in the settings, and reloads.
    pub async fn try_change(&self, from: &str, to: &str) -> Output {
        assert!(self.settings().contains(from), "{from} is not in the settings");
        self.write("doorstep.toml", self.settings().replacen(from, to, 1));
        self.cli(&["reload"]).await
    }

    pub async fn change(&self, from: &str, to: &str) {
        let output = self.try_change(from, to).await;
        assert_eq!(output.code, 0, "{output:?}");
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub async fn await_log(&self, text: &str) {
        self.await_logs(text, 1).await;
    }

    pub async fn await_logs(&self, text: &str, times: usize) {
        until(text, async || self.log().matches(text).count() >= times).await;
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.child.as_ref().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.as_mut().unwrap().try_wait().unwrap().is_none()
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        until("the proxy to exit", async || !self.is_running()).await;
        self.child.as_mut().unwrap().wait().unwrap().code()
    }

    /// Stops it, and returns its whole log.
    pub async fn stop(&mut self) -> String {
        self.signal(Signal::TERM);
        assert_eq!(self.exit_code().await, Some(0));
        until("the end of the log", async || Arc::strong_count(&self.log) == 1).await;
        self.log()
    }

    pub fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid().as_raw_nonzero()).into()
    }

    /// A figure of `/proc/PID/status`. Memory is in KiB.
    pub fn figure(&self, name: &str) -> u64 {
        let status = std::fs::read_to_string(self.proc("status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Sets `VmHWM` to the present RSS, which is below that of start-up.
    pub fn reset_peak(&self) {
        std::fs::write(self.proc("clear_refs"), "5").unwrap();
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(self.proc("fd")).unwrap().count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            eprintln!("the proxy's log:\n{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
