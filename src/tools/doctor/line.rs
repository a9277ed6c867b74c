//! The checks of `doorstep doctor`. Their ids are in its JSON, and must stay.

use serde::Serialize;

use crate::tools::report::{self, Grade};

pub type Line = report::Line<Check>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Check {
    ProxyRunning,
    Clock,
    Agent,
    AllowFile,
    ListenAddress,
    ClusterAddress,
    UpstreamUp,
    UpstreamProtocol,
    UpstreamCertificate,
    LoopbackOnly,
    PublicHost,
    ForwardedHeaders,
    AnonymousAccess,
    AuthFiles,
    AuthService,
    TcpMode,
    PassHeaders,
    AllowList,
    TlsFiles,
    CertificateExpiry,
    ClientCertificate,
    KeyPermissions,
    ClientAddresses,
    RefusedPeers,
    RefusedRequests,
}

impl Check {
    pub fn ok(self, message: impl Into<String>) -> Line {
        Line::new(self, Grade::Ok, message)
    }

    pub fn note(self, message: impl Into<String>) -> Line {
        Line::new(self, Grade::Note, message)
    }

    pub fn unchecked(self, why: impl Into<String>) -> Line {
        Line::new(self, Grade::Unchecked, why)
    }

    pub fn risk(self, message: impl Into<String>, remedy: impl Into<String>) -> Line {
        Line::new(self, Grade::Risk, message).advise(remedy)
    }

    pub fn fault(self, message: impl Into<String>, remedy: impl Into<String>) -> Line {
        Line::new(self, Grade::Fault, message).advise(remedy)
    }
}
