//! Every workaround for hyper. Each file starts with the limit of hyper that it answers, and with the test or the row of
//! the benchmark that fails without it.

pub(super) mod backlog;
pub(super) mod cork;
pub(super) mod head_buffer;
pub mod http2_frames;
pub(super) mod insertions;
pub(super) mod last_read;
pub mod raw_query;
pub(super) mod shared_io;
pub(super) mod small_frames;
pub(super) mod stream_tasks;
