//! What can go wrong with a request, in words that point at the cause.

use std::fmt;

use kube::runtime::watcher;

use crate::plugin::Error;
use crate::sys::resolver;

#[derive(Clone, Debug, PartialEq)]
pub enum ApiError {
    /// The cluster does not have the kind.
    NotInstalled,
    NotFound,
    /// RBAC said no, in the server's words.
    Forbidden(String),
    Failed(String),
}

impl ApiError {
    pub fn new(error: kube::Error, server: &str) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                401 => Self::Failed(format!("{server} refused the credentials (401); they may have expired")),
                403 => Self::Forbidden(status.message),
                404 => Self::NotFound,
                code => {
                    let message: String = status.message.chars().take(300).collect();
                    Self::Failed(format!("{server} answered {code}: {message}"))
                }
            },
            kube::Error::SerdeError(error) => {
                Self::Failed(format!("{server} did not answer like a Kubernetes API server: {error}"))
            }
            kube::Error::Auth(error) => Self::Failed(format!("cannot get credentials for {server}: {error}")),
            error => {
                let cause = root_cause(&error);
                // The standard library gives a failed look-up no error kind of its own.
                let advice = if cause.starts_with("failed to lookup address") { resolver::ADVICE } else { "" };
                Self::Failed(format!("cannot reach {server}: {cause}{advice}"))
            }
        }
    }

    pub fn of_watch(error: watcher::Error, server: &str) -> Self {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => Self::new(cause, server),
            WatchError(status) => Self::new(kube::Error::Api(status), server),
            other => Self::Failed(other.to_string()),
        }
    }

    /// Turns into the command's error. `action` completes "cannot ...".
    pub fn during(self, action: impl fmt::Display) -> Error {
        Error::Failed(match self {
            Self::Failed(message) if message.starts_with("cannot") => message,
            error => format!("cannot {action}: {error}"),
        })
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotInstalled => "the cluster does not have this kind",
            Self::NotFound => "the server answered 404",
            Self::Forbidden(message) | Self::Failed(message) => message,
        })
    }
}

/// The outer layers only say "client error (Connect)".
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
