//! Collects the facts. It contacts only the control socket, and each app's upstream and forward-auth service.

mod auth_service;
mod handshake;
mod host_probe;
mod listen;
mod processes;
mod protocol_probe;
mod request;

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::Access;
use rustix::io::Errno;
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use self::processes::listening;
use self::request::PROBE_TIMEOUT;
use super::facts::{AppFacts, LoginFile, Machine, Probe, Protocol, Proxy, Reachability, TlsFacts};
use super::known_apps;
use crate::control::{agent, client as control};
use crate::policy::login::entries::Kind;
use crate::policy::peers::AllowList;
use crate::policy::sites::Sites;
use crate::proxy::upstream::{Cause, connector};
use crate::settings::{AppSettings, Mode, Settings, Target, allow_file, login_file};
use crate::sys::interfaces::{Interfaces, is_own};
use crate::tls::{self, ClientAuth, Identity, TlsFiles, Validity};

/// More at once could use up our descriptors in the middle of a probe, which would look like a broken app.
static CONCURRENT_PROBES: Semaphore = Semaphore::const_new(16);

pub fn all(settings: &Settings, socket: Option<&Path>, may_probe_tcp: bool) -> io::Result<(Machine, Vec<AppFacts>)> {
    let interfaces = Interfaces::read().map_err(|error| format!("cannot list the network interfaces: {error}"));
    let read_list = |path| allow_file::read(path).map(Arc::new).map_err(allow_file::AllowFileError::into_fault);
    let mut machine = Machine {
        now: SystemTime::now(),
        settings_changed: settings.file.as_ref().and_then(|file| fs::metadata(file).ok()?.modified().ok()),
        host_name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        proxy: ask_proxy(socket),
        agent: settings.agent_socket.as_deref().map(agent::status),
        sockets: processes::listening().map_err(|error| format!("cannot read the socket tables in /proc: {error}")),
        interfaces: (interfaces.as_ref().map_err(String::clone))
            .map(|found| found.names().into_iter().map(String::from).collect()),
        allow_file: settings.allow_file.as_deref().map(read_list),
        metrics: Vec::new(),
    };
    let interfaces = interfaces.unwrap_or_default();
    let lists: Vec<AllowList> =
        settings.apps.iter().map(|app| settings.allow_list(app, &machine.allow_file_entries())).collect();
    machine.metrics = listen::entries(&settings.metrics_listen, &lists, &interfaces, &machine);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let start = |app: &Arc<AppSettings>| {
        let holders = machine.sockets().filter(|socket| socket.serves(&app.upstream)).flat_map(|s| &s.holders);
        let known = holders.filter_map(|holder| known_apps::by_program(&holder.name)).next();
        let (routes, app) = (host_probe::routes(settings, app), app.clone());
        runtime.spawn(async move {
            let _turn = CONCURRENT_PROBES.acquire().await;
            let probe = Probe { known, ..Probe::default() };
            tokio::join!(reach(&app, routes, probe, may_probe_tcp), auth_service::each_host(&app))
        })
    };
    let probes: Vec<_> = settings.apps.iter().map(start).collect();
    let mut apps = Vec::new();
    for ((app, list), probe) in settings.apps.iter().zip(lists).zip(probes) {
        let of_siblings = settings.siblings(app).map(|other| settings.allow_list(other, &machine.allow_file_entries()));
        let lists: Vec<_> = of_siblings.chain([list]).collect();
        let (upstream, auth_service) = runtime.block_on(probe)?;
        apps.push(AppFacts {
            upstream,
            auth_service,
            entries: listen::entries(&app.listen, &lists, &interfaces, &machine),
            cluster_address: app
                .cluster
                .address_of_this_pi()
                .map(|it| (it, is_own(it).map_err(|error| error.to_string()))),
            tls: app.tls.as_ref().map(tls_facts),
            login_files: [Kind::User, Kind::Token].into_iter().filter_map(|kind| login_facts(app, kind)).collect(),
        });
    }
    // A name look-up that hangs must not delay the report.
    runtime.shutdown_background();
    Ok((machine, apps))
}

fn ask_proxy(socket: Option<&Path>) -> Proxy {
    let Some(socket) = socket else {
        return Proxy::Forbidden(control::IS_OFF.into());
    };
    match control::status(socket) {
        Ok(status) => Proxy::Running(Box::new(status)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Proxy::Absent(socket.to_owned()),
            ErrorKind::PermissionDenied => Proxy::Forbidden(control::explain(socket, &error)),
            _ => Proxy::Silent(control::explain(socket, &error)),
        },
    }
}

async fn reach(app: &AppSettings, routes: Option<Sites>, mut probe: Probe, may_probe_tcp: bool) -> Reachability {
    if app.upstream.target == Target::Echo {
        return Reachability::BuiltIn;
    }
    let stream = match timeout(PROBE_TIMEOUT, connector::once(app)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(failure)) if failure.cause == Cause::Overloaded => return Reachability::Untried(failure.detail),
        Ok(Err(_)) if is_forbidden(&app.upstream.target) => return Reachability::Forbidden,
        Ok(Err(failure)) => return Reachability::Down(failure.detail),
        Err(_) => return Reachability::Down("timed out".into()),
    };
    if matches!(app.upstream.target, Target::Unix(_)) {
        probe.process = processes::behind(&stream);
        probe.known = probe.process.as_ref().and_then(|process| known_apps::by_program(&process.name));
    }
    drop(stream);
    if app.mode == Mode::Tcp {
        if may_probe_tcp {
            handshake::probe_tcp_app(app, &mut probe).await;
        }
        return Reachability::Up(probe);
    }
    probe.host_probes = host_probe::each_host(app, routes.as_ref(), &mut probe.known).await;
    let protocol = protocol_probe::of_http_app(app, &probe.host_probes).await;
    if protocol != Protocol::expected_of(&app.upstream) {
        probe.host_probes.clear();
    }
    probe.tls = protocol_probe::tls_handshake(app, &protocol).await;
    probe.protocol = Some(protocol);
    Reachability::Up(probe)
}

fn is_forbidden(target: &Target) -> bool {
    matches!(target, Target::Unix(path) if rustix::fs::access(path, Access::WRITE_OK) == Err(Errno::ACCESS))
}

fn login_facts(app: &AppSettings, kind: Kind) -> Option<LoginFile> {
    let path = app.auth.as_ref()?.file(kind)?;
    let entries =
        login_file::read(kind, path).and_then(|read| login_file::fault(&read, path).map_or(Ok(read.valid), Err));
    Some(LoginFile { kind, path: path.to_owned(), entries })
}

fn tls_facts(files: &TlsFiles) -> TlsFacts {
    // Without the key to match it by, assume that the leaf is the first certificate.
    let first = || Validity::of(tls::certificates(&files.cert).ok()?.first()?);
    TlsFacts {
        faults: tls::faults(files).into_iter().map(|(_, fault)| fault).collect(),
        certificate: Identity::load(files).ok().map(|identity| identity.validity).or_else(first),
        client_ca: ClientAuth::load(files).ok().flatten().map(|authority| authority.validity()),
        key_mode: fs::metadata(&files.key).map(|key| key.permissions().mode() & 0o777).map_err(|e| e.to_string()),
    }
}
