//! Every workaround for hyper. Each file starts with the limit of hyper that it answers, and with the test or the row of
//! the benchmark that fails without it.

pub(super) mod app_io;
pub(super) mod cork;
pub(super) mod driver;
pub(super) mod head_buffer;
pub(super) mod header_case;
pub mod http2_frames;
pub(super) mod insertions;
pub mod lenient_head;
pub(super) mod outgoing_request;
pub mod raw_query;
pub(super) mod read_budget;
pub(super) mod retry_copy;
pub(super) mod shared_io;
pub(super) mod small_frames;
pub(super) mod socket_task;
pub(super) mod stream_tasks;
