//! The running proxy: start-up, listeners, reloads, followed files, the control socket and the drain.

mod acceptor;
mod allow_file;
mod app_files;
mod app_runtime;
mod auth_state;
pub(super) mod blocking_pool;
mod command;
mod control_server;
mod desired;
mod followed;
mod guard_changes;
mod listener_runtime;
mod listeners;
mod loaded;
mod login_files;
mod metrics_server;
mod polling;
mod reload;
mod report;
mod run;
mod sockets;
mod state;

pub use run::run;
