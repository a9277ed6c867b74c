//! `doorstep add`: a new app's table, from the user's answers to a reloaded proxy.

mod draft;
mod file;
mod listen;
mod login;
mod route;
mod service;
mod shared;
mod table;
mod user;

pub use draft::Draft;
pub use file::SettingsFile;
pub use listen::{loopback_listeners, with_listen};
pub use login::{check_claim, check_stated, is_stated};
pub use route::{check_route, check_route_is_free, with_cluster_keys};
pub use service::{Outcome, Service};
#[cfg(feature = "kube")]
pub use shared::new_device_name;
pub use shared::{inherit, share};
pub use table::{Table, full_upstream};
pub use user::{FirstUser, with_user};
