//! From a file, variables and flags to [`Settings`] that cannot be invalid.
//!
//! `keys` declares each key. `merge` stacks the built-in values, `[defaults]`, the file, the variables and the flags
//! into a table for the top level and one for each app. `load` and `app` read typed values from those tables, and check
//! the rules between keys.

mod address;
pub mod allow_file;
mod app;
mod auth;
mod auth_routes;
mod auth_values;
pub mod cluster;
mod cluster_flags;
mod cluster_values;
mod conflicts;
mod control_socket;
mod defaults;
mod file;
mod host_groups;
mod input;
mod key;
pub mod keys;
mod keywords;
mod layer;
mod load;
pub mod login_file;
mod merge;
mod outline;
pub mod print;
mod problem;
mod reader;
mod shared_upstreams;
mod sharing;
mod sources;
mod table;
mod top_level;
mod types;
pub mod unavailable_page;
mod upstream_tls;
pub mod values;

pub use address::{Listen, Target, UpstreamAddress};
pub use app::{AppSettings, Files, Timeouts};
pub use auth::{AuthSettings, ForwardAuth};
pub use auth_values::ServiceUrl;
pub use cluster::ClusterSettings;
pub use cluster_flags::ClusterFlags;
pub use cluster_values::{Reference, RouteApi};
pub use control_socket::control_socket;
pub use host_groups::HostGroups;
pub use input::Shape;
pub use key::{AnyKey, KeySpec};
pub use keywords::{LogFormat, Login, Mode, ProxyVersion};
pub use outline::Outline;
pub use problem::{Invalid, MAX_SHOWN, Problem, all_notices, first_problems, notices};
pub use shared_upstreams::newly_unguarded_paths;
pub use sharing::ListenerSettings;
pub use sources::{DEFAULT_FILE, Sources};
pub use top_level::Settings;
pub use upstream_tls::{UpstreamTls, Verification};

pub use crate::text::Fault;
