//! `kubectl-doorstep agent`: the service on the Pi that keeps the allow-list, the address, the certificates and its own
//! token current. It hands the proxy files, so the proxy holds no cluster credential and serves on without it.

mod address;
mod certificates;
mod follow;
mod health;
mod preflight;
mod socket;
mod state;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::jiff::fmt::rfc2822;
use kube::client::Body;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use self::address::Addresses;
use self::certificates::Certificates;
use self::follow::{Follower, RETRY_DELAY};
use self::health::{Health, Task};
use self::preflight::Preflight;
use self::socket::JoinRequest;
use self::state::{Credential, State, connect, store};
use super::Error;
use super::access::Access;
use super::api::ApiConnection;
use super::output::log;
use crate::control::agent::{AgentStatus, CA_FILE, DEFAULT_FOLDER, Enrollment, JoinReply, SERVER_FILE, SOCKET};
use crate::sys::interfaces::Interfaces;
use crate::sys::systemd;

/// After this long the agent connects and lists anew. That replaces a dead connection, and restores a deleted file.
const LONGEST_SESSION: Duration = Duration::from_secs(120);
const ADDRESS_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "`doorstep join` gives it its credential. SIGUSR1 starts a rotation of the certificates.")]
pub struct Args {
    /// The folder for its credential, its socket, and the files that the proxy reads
    #[arg(long, value_name = "DIR", default_value = DEFAULT_FOLDER)]
    state_dir: PathBuf,
    /// How long Traefik and the proxy get to load each step of a rotation
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = rotation_step)]
    rotation_step: Duration,
}

fn rotation_step(text: &str) -> Result<Duration, &'static str> {
    let step = humantime::parse_duration(text.trim()).ok().filter(|step| *step >= Duration::from_secs(3));
    step.ok_or("expected a duration of at least 3s, since the proxy takes that long to load a file")
}

struct Agent<'a> {
    args: &'a Args,
    request_timeout: Duration,
    /// Always what the state file holds. `None` until the first `doorstep join`.
    state: RefCell<Option<State>>,
    health: Health,
    is_token_refused: Cell<bool>,
    is_rotation_requested: Cell<bool>,
}

pub async fn run(access: &Access, args: &Args) -> Result<(), Error> {
    let listen = |kind| signal(kind).map_err(|error| Error::Failed(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let rotate = listen(SignalKind::user_defined1())?;
    let path = args.state_dir.join(SOCKET);
    let listener =
        socket::bind(&path).map_err(|error| Error::Failed(format!("cannot listen on {}: {error}", path.display())))?;
    // Without a usable state the agent still runs, so that `doorstep join` can give it a new one.
    let state = State::load(&args.state_dir).inspect_err(|why| log(&format!("warning: {why}"))).unwrap_or_default();
    let agent = Agent {
        args,
        request_timeout: access.request_timeout,
        state: RefCell::default(),
        health: Health::default(),
        is_token_refused: false.into(),
        is_rotation_requested: false.into(),
    };
    match state {
        Some(state) => agent.start_with(state),
        None => log("waiting for `doorstep join`"),
    }
    let (joins, join_requests) = mpsc::channel(1);
    systemd::ready("running");
    tokio::select! {
        () = agent.work(join_requests, rotate) => {}
        () = socket::serve(listener, || agent.status(), joins) => {}
        () = feed_watchdog() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

async fn feed_watchdog() {
    let Some(period) = systemd::watchdog_period() else { return std::future::pending().await };
    loop {
        systemd::feed_watchdog();
        sleep(period / 3).await;
    }
}

async fn address_change(from: &Interfaces) {
    while Interfaces::read().ok().is_none_or(|now| now == *from) {
        sleep(ADDRESS_CHECK_INTERVAL).await;
    }
}

impl Agent<'_> {
    /// A new address ends a session, since the session's connections came from the old one.
    async fn work(&self, mut joins: mpsc::Receiver<JoinRequest>, mut rotate: Signal) {
        loop {
            let interfaces = Interfaces::read().unwrap_or_default();
            tokio::select! {
                () = self.session(&interfaces) => {}
                () = address_change(&interfaces) => {}
                _ = rotate.recv() => self.is_rotation_requested.set(true),
                Some((enrollment, reply)) = joins.recv() => {
                    let _ = reply.send(self.join(&enrollment, &interfaces).await);
                }
            }
        }
    }

    /// Renews what is due, and then watches the cluster for a while.
    async fn session(&self, interfaces: &Interfaces) {
        let Some(mut state) = self.state.borrow().clone() else { return std::future::pending().await };
        let connected = self.connect(&state.credential.enrollment).await;
        self.health.record(&Task::ApiServer, connected.as_ref().map(drop).map_err(String::clone));
        let Ok((api, now)) = connected else { return sleep(RETRY_DELAY).await };
        self.health.record(&Task::Token, self.renew_token(&api, &mut state, now).await);
        self.health.record(&Task::Certificates, self.renew_certificates(&mut state, now));
        let addresses = Addresses::new(interfaces, &state.credential.enrollment.lan);
        let (folder, health) = (&self.args.state_dir, &self.health);
        let follower = Follower { api: &api, state: &state, addresses, folder, health };
        let _ = timeout(LONGEST_SESSION.min(self.args.rotation_step / 3), follower.run()).await;
    }

    /// Returns the API server's time too. A Pi's own clock may be wrong after a boot, so nothing here goes by it.
    async fn connect(&self, enrollment: &Enrollment) -> Result<(ApiConnection, u64), String> {
        let api = connect(enrollment, self.request_timeout)?;
        let request = || http::Request::get("/version").body(Body::empty()).map_err(kube::Error::HttpError);
        let response = api.bounded(async || api.client.send(request()?).await).await.map_err(|it| it.to_string())?;
        self.is_token_refused.set(response.status() == StatusCode::UNAUTHORIZED);
        if self.is_token_refused.get() {
            return Err(format!("{} refuses the token, which has expired or was revoked", api.server));
        }
        let date = response.headers().get(http::header::DATE).and_then(|date| rfc2822::parse(date.to_str().ok()?).ok());
        let date = date.ok_or_else(|| format!("{} did not tell the time", api.server))?;
        Ok((api, date.timestamp().as_second().unsigned_abs()))
    }

    async fn renew_token(&self, api: &ApiConnection, state: &mut State, now: u64) -> Result<(), String> {
        if state.credential.is_due(now) {
            let credential = Credential::renew(api, &state.credential.enrollment, now).await?;
            *state = self.commit(State { credential, ..state.clone() })?;
        }
        Ok(())
    }

    fn renew_certificates(&self, state: &mut State, now: u64) -> Result<(), String> {
        let is_settled = self.health.is_settled_for(self.args.rotation_step);
        let certificates = state.certificates.advanced(now, is_settled, self.is_rotation_requested.get());
        let certificates = certificates.map_err(|fault| fault.what)?;
        if certificates != state.certificates {
            let was_rotating = state.certificates.rotation().is_some();
            *state = self.commit(State { certificates, ..state.clone() })?;
            // A request that comes during a rotation is for keys that do not exist yet.
            self.is_rotation_requested.set(was_rotating && self.is_rotation_requested.get());
            self.health.restart_clock(&Task::Certificates);
            self.health.forget_secrets();
            log(&format!(
                "certificates: {}",
                state.certificates.rotation().unwrap_or("only the new ones are in effect")
            ));
        }
        let folder = &self.args.state_dir;
        store(folder, CA_FILE, &state.certificates.client_authorities(), 0o644)?;
        store(folder, SERVER_FILE, state.certificates.server_pair(), 0o640).map(drop)
    }

    /// Nothing acts on a state before it is on the disk, so a restart takes up the same step.
    fn commit(&self, state: State) -> Result<State, String> {
        state.save(&self.args.state_dir)?;
        self.state.replace(Some(state.clone()));
        Ok(state)
    }

    /// A refused enrollment changes nothing. An accepted one keeps the certificates, so it interrupts no traffic.
    async fn join(&self, enrollment: &Enrollment, interfaces: &Interfaces) -> JoinReply {
        let was_refused = self.is_token_refused.get();
        let connected = self.connect(enrollment).await;
        self.is_token_refused.set(was_refused);
        let (api, now) = connected?;
        let preflight = Preflight { api: &api, enrollment, addresses: Addresses::new(interfaces, &enrollment.lan) };
        preflight.check_policies().await?;
        let notes = preflight.unlabelled_slices().await?;
        let kept = self.state.borrow().as_ref().map(|state| state.certificates.clone());
        preflight.check_no_other_agent(kept.as_ref()).await?;
        let credential = Credential::renew(&api, enrollment, now).await?;
        let certificates = kept.map_or_else(|| Certificates::new(now), Ok).map_err(|fault| fault.what)?;
        self.start_with(self.commit(State { credential, certificates })?);
        log(&format!("joined {} as {}", enrollment.server, enrollment.device));
        Ok(notes)
    }

    fn start_with(&self, state: State) {
        self.health.reset(&state.credential.enrollment.namespaces);
        self.is_token_refused.set(false);
        self.state.replace(Some(state));
    }

    fn status(&self) -> AgentStatus {
        let Some(State { credential, certificates }) = &*self.state.borrow() else {
            let problems = vec!["the agent has no credential".into()];
            return AgentStatus { problems, needs_join: true, ..AgentStatus::default() };
        };
        AgentStatus {
            device: Some(credential.enrollment.device.clone()),
            is_healthy: self.health.is_healthy(),
            problems: self.health.problems(),
            needs_join: self.is_token_refused.get(),
            token_expires: Some(credential.expires),
            rotation: certificates.rotation().map(str::to_owned),
        }
    }
}
