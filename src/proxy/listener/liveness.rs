//! Finds a peer that has vanished while data waits for it. TCP keep-alive covers only a connection with nothing to send,
//! and the kernel retransmits for a quarter of an hour. `TCP_USER_TIMEOUT` would also end a paused download.

use std::time::{Duration, Instant};

use crate::sys::raw::TcpInfo;

const SILENCE: Duration = Duration::from_secs(115);

#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// Keep-alive is in charge, until we write again.
    NothingToSend,
    Undecided,
    Vanished,
}

#[derive(Default)]
pub struct Liveness {
    /// The count of segments from the peer, and when it was first seen.
    last_heard: Option<(u32, Instant)>,
    was_unanswered: bool,
    unsent_bytes: u32,
}

impl Liveness {
    /// What the peer has taken since the last look, at least. A slow reader does that long before the socket takes more.
    pub fn bytes_taken(&mut self, info: TcpInfo) -> u32 {
        std::mem::replace(&mut self.unsent_bytes, info.unsent_bytes).saturating_sub(info.unsent_bytes)
    }

    pub fn observe(&mut self, info: TcpInfo, now: Instant) -> Finding {
        let known = self.last_heard.filter(|&(segments, _)| segments == info.segments_received);
        let (_, since) = *self.last_heard.insert(known.unwrap_or((info.segments_received, now)));
        // A live peer with a closed window may be probed only every two minutes, and one look may catch a probe in flight.
        let was_unanswered = std::mem::replace(&mut self.was_unanswered, info.is_unanswered);
        match info.has_data_to_send {
            false => Finding::NothingToSend,
            true if was_unanswered && info.is_unanswered && now - since >= SILENCE => Finding::Vanished,
            true => Finding::Undecided,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which a look every 4 s finds the peer gone, within an hour.
    fn vanishes_at(info_at: impl Fn(u32) -> (u32, bool)) -> Option<u32> {
        let (mut liveness, start) = (Liveness::default(), Instant::now());
        (0..3600).step_by(4).find(|&second| {
            let (segments_received, is_unanswered) = info_at(second);
            let info = TcpInfo { segments_received, is_unanswered, has_data_to_send: true, ..TcpInfo::default() };
            liveness.observe(info, start + Duration::from_secs(second.into())) == Finding::Vanished
        })
    }

    #[test]
    fn unanswered_retransmissions_end_it_after_two_minutes() {
        assert_eq!(vanishes_at(|second| (second.min(100), second > 100)), Some(216));
    }

    #[test]
    fn a_paused_download_lives_while_its_rare_probes_are_answered() {
        assert_eq!(vanishes_at(|second| (second / 132, second % 132 == 128)), None);
        assert_eq!(vanishes_at(|second| (second.min(132) / 132, second >= 264)), Some(268));
    }
}
