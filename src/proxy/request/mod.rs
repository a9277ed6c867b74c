//! One request, from its parsed head to the end of its response. Start at `phases`.

mod download;
mod downstream;
mod exchange;
mod handover;
mod login;
mod own_response;
mod password;
mod phases;
mod respond;
mod response_body;
mod room;
mod send;
mod sign_in;
mod upload;

pub use download::Download;
pub use downstream::Downstream;
pub use handover::{AppEnd, Handover};
pub use own_response::{note_unparsed, plain_text, raw_response};
pub use phases::serve;
pub use upload::{PeerSocket, UploadTask};
