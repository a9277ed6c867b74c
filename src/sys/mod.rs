//! What we need from Linux and systemd.

pub mod files;
pub mod interfaces;
pub mod limits;
pub mod memory;
pub mod raw;
pub mod resolver;
pub mod systemd;
pub mod ticker;
