//! One request, from its parsed head to the end of its response. Start at `phases`.

mod downstream;
mod exchange;
mod own_response;
mod phases;
mod respond;
mod response_body;
mod send;

pub use downstream::Downstream;
pub use own_response::{note_unparsed, plain_text, raw_response};
pub use phases::serve;
pub use respond::Handover;
