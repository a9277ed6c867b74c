//! The types that a key can have. Each says how a value is written, parsed and printed.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_rustls::rustls::pki_types::ServerName;
use tracing::level_filters::LevelFilter;

use super::address::{Listen, UpstreamAddress};
use super::auth_values::{self, ServiceUrl};
use super::input::Input;
use super::input::Shape::{self, Count, List, Names, Quantity, Switch, Text};
use super::keywords::Keyword;
use super::values;
use crate::policy::fields::NamePattern;
use crate::policy::host::Site;
use crate::policy::peers::NetSet;
use crate::tls::{self, Pin};

type Parse<T> = fn(&mut Input<'_>) -> Option<T>;
type Print<T> = fn(&T) -> Value;

pub struct ValueType<T> {
    pub shape: Shape,
    /// The placeholder in `--help`.
    pub value_name: &'static str,
    pub parse: Parse<T>,
    /// Must give a value that parses to the same, since `check --print` writes a file that can be loaded.
    pub print: Print<T>,
}

pub(super) const fn of<T>(shape: Shape, value_name: &'static str, parse: Parse<T>, print: Print<T>) -> ValueType<T> {
    ValueType { shape, value_name, parse, print }
}

pub const fn keyword<T: Keyword>(value_name: &'static str) -> ValueType<T> {
    of(Text, value_name, |input| input.one(T::parse), |value| json!(value.word()))
}

pub const SWITCH: ValueType<bool> = of(Switch, "BOOL", |input| input.one(values::switch), |on| json!(on));
pub const COUNT: ValueType<usize> = of(Count, "N", |input| input.one(values::count), |count| json!(count));
pub const SIZE: ValueType<u64> = of(Quantity, "SIZE", |input| input.one(values::size), |bytes| json!(bytes));
pub const MEMORY_SIZE: ValueType<u64> =
    of(Quantity, "SIZE", |input| input.one(values::memory_size), |bytes| json!(bytes));
pub const DURATION: ValueType<Duration> = of(Quantity, "TIME", |input| input.one(values::duration), time);
/// A duration above zero.
pub const TIMEOUT: ValueType<Duration> = of(Quantity, "TIME", |input| input.one(values::timeout), time);
pub const FILE: ValueType<PathBuf> = of(Text, "FILE", |input| input.path(), |path| text(&path.display()));
pub const SOCKET_PATH: ValueType<PathBuf> = ValueType { value_name: "PATH", ..FILE };
pub const FOLDER: ValueType<PathBuf> = ValueType { value_name: "DIR", ..FILE };
pub const USER_NAMES: ValueType<Vec<String>> =
    of(Names, "NAME", |input| input.list(auth_values::user_name), |all| texts(all));
pub const URL_PATH: ValueType<String> = of(Text, "PATH", |input| input.one(values::health_path), text);
pub const SERVICE_URL: ValueType<ServiceUrl> = of(Text, "URL", |input| input.one(ServiceUrl::parse), text);
pub const SIGNIN_URL: ValueType<String> = of(Text, "URL", |input| input.one(auth_values::signin_url), text);
pub const LEVEL: ValueType<LevelFilter> = of(Text, "LEVEL", |input| input.one(values::log_level), text);
pub const TARGET: ValueType<UpstreamAddress> = of(Text, "ADDRESS", |input| input.one(UpstreamAddress::parse), text);
pub const SERVER_NAME: ValueType<ServerName<'static>> =
    of(Text, "NAME", |input| input.one(tls::client::server_name), |name| text(&name.to_str()));
pub const PINS: ValueType<Vec<Pin>> =
    of(List, "PIN", |input| input.list(Pin::parse_list).map(|lists: Vec<_>| lists.concat()), |all| texts(all));
pub const THREAD_COUNT: ValueType<Option<usize>> =
    of(Count, "N|auto", |input| input.one(values::threads), |count| count.map_or(json!("auto"), Value::from));

pub const NETWORKS: ValueType<NetSet> = of(List, "CIDR", |input| input.list(values::net), |set| texts(set.nets()));
pub const LISTENERS: ValueType<Vec<Listen>> = of(List, "ADDRESS", |input| input.list(Listen::parse), |all| texts(all));
pub const URLS: ValueType<Vec<Site>> = of(List, "URL", |input| input.list(values::public_url), |all| texts(all));
pub const ORIGINS: ValueType<Vec<String>> = of(List, "ORIGIN", |input| input.list(values::origin), |all| texts(all));
pub const OPEN_PATHS: ValueType<Vec<String>> =
    of(List, "PATH", |input| input.list(auth_values::open_path), |all| texts(all));
pub const NAMES: ValueType<Vec<String>> =
    of(List, "NAME", |input| input.list(|name| Ok(name.to_owned())), |all| texts(all));
pub const HEADER_NAMES: ValueType<Vec<NamePattern>> =
    of(List, "NAME", |input| input.list(values::header_pattern), |all| texts(all));

pub(super) fn text<T: ToString>(value: &T) -> Value {
    value.to_string().into()
}

pub(super) fn texts<T: ToString>(items: &[T]) -> Value {
    items.iter().map(text).collect()
}

fn time(duration: &Duration) -> Value {
    text(&humantime::format_duration(*duration))
}
