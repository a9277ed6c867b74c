//! The ways in which the app fails us.

use std::error::Error;
use std::fmt;

use http::StatusCode;

use crate::policy::refusal::Explanation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Refused,
    ConnectTimeout,
    Dns,
    Closed,
    Protocol,
    ResponseTimeout,
    BodyCut,
}

impl Cause {
    pub const ALL: [Self; 7] = [
        Self::Refused,
        Self::ConnectTimeout,
        Self::Dns,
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
            Self::Closed => ("closed", "connection_terminated", "the app closed the connection without an answer"),
            Self::Protocol => ("protocol", "http_protocol_error", "the app's answer is not valid HTTP"),
            Self::ResponseTimeout => {
                ("response_timeout", "http_response_timeout", "the app took longer than response_timeout")
            }
            Self::BodyCut => ("body_cut", "http_response_incomplete", "the app cut its answer short"),
        };
        let status = if self == Self::ResponseTimeout { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
        Explanation { status, reason, proxy_error, text }
    }

    pub fn because(self, detail: impl ToString) -> Failure {
        Failure { cause: self, detail: detail.to_string() }
    }

    /// hyper's errors keep the useful part in their sources.
    pub fn with_error(self, error: &(dyn Error + 'static)) -> Failure {
        let chain = std::iter::successors(Some(error), |&error| error.source());
        self.because(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    /// For the log. The client never sees it.
    pub detail: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.cause.explanation().text, self.detail)
    }
}
