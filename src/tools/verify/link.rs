//! The links of the chain from a visitor to the app. Their ids are the JSON of `doorstep verify`, and must stay.

use serde::Serialize;

use crate::tools::report::{self, Grade};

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
