//! The HTTP/1 wire format towards an app. There is no I/O here.

pub mod body;
pub mod head;

/// What is wrong with a response, as a clause for the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);
