//! An HTTP/1 connection while the relay sends it a large response.

use std::future::poll_fn;
use std::task::{Poll, ready};

use super::close::End;
use super::deadlines::Deadlines;
use super::state::{Action, Parser};
use crate::proxy::relay::PumpEnd;
use crate::proxy::request::Download;
use crate::proxy::stream::Stream;

/// `Ok` if the connection can take another request.
pub async fn serve(stream: &mut Stream, deadlines: &mut Deadlines, mut download: Box<Download>) -> Result<(), End> {
    let end = poll_fn(|cx| {
        if let Poll::Ready(end) = download.poll(cx, stream) {
            return Poll::Ready(end);
        }
        let is_close_hidden = stream.poll_readable(cx).is_ready();
        while ready!(deadlines.poll_action(cx, Parser::Parked, is_close_hidden)) == Action::CheckPeer {
            if stream.has_hung_up() {
                break;
            }
        }
        Poll::Ready(PumpEnd::WriteFailed)
    })
    .await;
    drop(download);
    match end {
        PumpEnd::Done if deadlines.state().can_take_request() => Ok(()),
        PumpEnd::Done => Err(End::Done),
        PumpEnd::WriteFailed => Err(End::PeerLeft),
        PumpEnd::SourceClosed | PumpEnd::ReadFailed => Err(End::DownloadCut),
    }
}
