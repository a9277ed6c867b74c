//! The peer's connection, as its requests see it.

use std::sync::Arc;

use crate::policy::client::Caller;
use crate::proxy::connection_handle::ConnectionHandle;

pub struct Downstream {
    pub handle: Arc<ConnectionHandle>,
    pub caller: Caller,
}
