//! The ways in which the app fails us.

use std::error::Error;
use std::fmt;

use http::StatusCode;

use crate::policy::refusal::{Explanation, Refusal};
use crate::proxy::budget::Shortage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Refused,
    ConnectTimeout,
    Dns,
    /// The app's certificate is not one that `upstream_tls` accepts.
    Certificate,
    NotTls,
    /// The app closed the connection during the TLS handshake, or we have no version or cipher in common.
    Handshake,
    Closed,
    Protocol,
    ResponseTimeout,
    BodyCut,
    /// We have no room for the request, so it is our refusal and not a fault of the app's.
    Overloaded,
}

impl Cause {
    /// Those that are the app's.
    pub const ALL: [Self; 10] = [
        Self::Refused,
        Self::ConnectTimeout,
        Self::Dns,
        Self::Certificate,
        Self::NotTls,
        Self::Handshake,
        Self::Closed,
        Self::Protocol,
        Self::ResponseTimeout,
        Self::BodyCut,
    ];

    pub fn explanation(self) -> Explanation {
        let (reason, proxy_error, text) = match self {
            Self::Refused => ("refused", "connection_refused", "the app does not accept connections"),
            Self::ConnectTimeout => ("connect_timeout", "connection_timeout", "the app did not accept in time"),
            Self::Dns => ("dns", "dns_error", "the app's name does not resolve"),
            Self::Certificate => ("tls_certificate", "tls_certificate_error", "the app's certificate is not trusted"),
            Self::NotTls => ("not_tls", "tls_protocol_error", "the app does not speak TLS"),
            Self::Handshake => ("tls_handshake", "tls_protocol_error", "the app did not complete the TLS handshake"),
            Self::Closed => ("closed", "connection_terminated", "the app closed the connection without an answer"),
            Self::Protocol => ("protocol", "http_protocol_error", "the app's answer is not valid HTTP"),
            Self::ResponseTimeout => {
                ("response_timeout", "http_response_timeout", "the app took longer than response_timeout")
            }
            Self::Overloaded => return Refusal::Overloaded.explanation(),
            Self::BodyCut => ("body_cut", "http_response_incomplete", "the app cut its answer short"),
        };
        let status = if self == Self::ResponseTimeout { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
        Explanation { status, reason, proxy_error, text }
    }

    /// Whether the app may only be stopped or starting. It has seen nothing of the request then.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Refused | Self::ConnectTimeout | Self::Dns | Self::Handshake)
    }

    pub fn is_of_tls(self) -> bool {
        matches!(self, Self::Certificate | Self::NotTls | Self::Handshake)
    }

    pub fn because(self, detail: impl ToString) -> Failure {
        Failure { cause: self, detail: detail.to_string() }
    }

    /// With the error's sources, which often hold the useful part.
    pub fn with_error(self, error: &(dyn Error + 'static)) -> Failure {
        let chain = std::iter::successors(Some(error), |&error| error.source());
        self.because(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    /// For the log. The client never sees it.
    pub detail: String,
}

/// Whether a request that got no response may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// None of it was written.
    Always,
    /// The connection ended with no sign that the app took it.
    IfIdempotent,
    Never,
}

pub struct SendError {
    pub failure: Failure,
    pub retry: Retry,
}

impl From<Shortage> for Failure {
    fn from(shortage: Shortage) -> Self {
        Cause::Overloaded.because(format!("it has used up its share of {}", shortage.limit()))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.cause.explanation().text, self.detail)
    }
}
