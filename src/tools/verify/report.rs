//! The checks, and what was found of one URL. The ids and field names are the JSON of `doorstep verify`, and must stay.

use std::net::IpAddr;

use serde::Serialize;

use crate::control::mark::Hop;
use crate::tools::report::{self, Grade};

#[derive(Default, Serialize)]
pub struct Report {
    pub app: String,
    /// `None` for an app without `public_url`.
    pub url: Option<String>,
    /// The marked request passed through this Pi, the app's answer came back, and no line is a fault.
    pub proven: bool,
    /// The status that an anonymous visitor got.
    pub status: Option<u16>,
    pub stopped_by: Option<StoppedBy>,
    pub peer: Option<IpAddr>,
    pub client: Option<IpAddr>,
    pub hop: Option<Hop>,
    #[serde(skip)]
    pub lines: Vec<Line>,
}

/// Who stopped an anonymous visitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StoppedBy {
    /// Traefik, or whatever else answered in front of this Pi.
    Front,
    Doorstep,
    App,
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Link {
    Settings,
    Dns,
    Certificate,
    Traefik,
    ThisPi,
    App,
    FirstPi,
    Standby,
    ClientAddress,
    MutualTls,
    PiCertificate,
    AnonymousAccess,
}

pub type Line = report::Line<Link>;

impl Link {
    pub fn line(self, result: Grade, message: impl Into<String>) -> Line {
        Line::new(self, result, message)
    }
}
