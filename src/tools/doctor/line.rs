//! One line of the report. The ids, the results and the field names are the JSON of `doorstep doctor`, and must stay.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Check {
    ProxyRunning,
    Clock,
    AllowFile,
    ListenAddress,
    UpstreamUp,
    UpstreamProtocol,
    LoopbackOnly,
    PublicHost,
    ForwardedHeaders,
    AnonymousAccess,
    TcpMode,
    PassHeaders,
    AllowList,
    TlsFiles,
    CertificateExpiry,
    KeyPermissions,
    ClientAddresses,
    RefusedPeers,
    RefusedRequests,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    /// Worth knowing, but no finding.
    Note,
    /// The check could not be made.
    Unchecked,
    /// It works, but may expose something or break later.
    Risk,
    /// Something is broken now.
    Fault,
}

impl Grade {
    pub fn is_finding(self) -> bool {
        self >= Self::Risk
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    pub id: Check,
    /// `None` for what concerns the whole machine.
    pub app: Option<String>,
    pub result: Grade,
    pub message: String,
    /// Paragraphs. One that starts with a space is to be copied, and must not be wrapped.
    pub remedy: Vec<String>,
}

impl Check {
    fn line(self, result: Grade, message: String) -> Line {
        Line { id: self, app: None, result, message, remedy: Vec::new() }
    }

    pub fn ok(self, message: impl Into<String>) -> Line {
        self.line(Grade::Ok, message.into())
    }

    pub fn note(self, message: impl Into<String>) -> Line {
        self.line(Grade::Note, message.into())
    }

    pub fn unchecked(self, why: impl Into<String>) -> Line {
        self.line(Grade::Unchecked, why.into())
    }

    pub fn risk(self, message: impl Into<String>, remedy: impl Into<String>) -> Line {
        self.line(Grade::Risk, message.into()).advise(remedy)
    }

    pub fn fault(self, message: impl Into<String>, remedy: impl Into<String>) -> Line {
        self.line(Grade::Fault, message.into()).advise(remedy)
    }
}

impl Line {
    /// Empty advice is left out.
    pub fn advise(mut self, paragraph: impl Into<String>) -> Self {
        self.remedy.extend(Some(paragraph.into()).filter(|paragraph| !paragraph.is_empty()));
        self
    }

    /// Adds a line of settings, or a command.
    pub fn quote(self, literal: &str) -> Self {
        if literal.is_empty() { self } else { self.advise(format!("  {literal}")) }
    }
}
