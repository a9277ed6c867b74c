//! The peer's connection, as its requests see it.

use std::sync::Arc;

use crate::policy::client::Caller;
use crate::proxy::connection_handle::ConnectionHandle;
use crate::proxy::hyper_compat::insertions::Insertions;

pub struct Downstream {
    pub handle: Arc<ConnectionHandle>,
    pub caller: Caller,
    pub insertions: Insertions,
}

impl Downstream {
    pub fn new(handle: Arc<ConnectionHandle>, caller: Caller) -> Arc<Self> {
        Arc::new(Self { handle, caller, insertions: Insertions::default() })
    }
}
