//! hyper has no timeout for an HTTP/2 head that has begun and not ended. So the framing is followed just far enough to
//! know when that is the case. The heads are counted too, since hyper refuses some without a word.
//!
//! Needed by `an_http2_head_that_never_ends_is_closed`.

use super::small_frames::SMALL_FRAME;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

const DATA: u8 = 0x0;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;

#[derive(Debug, PartialEq, Eq)]
pub struct Frames {
    header: [u8; 9],
    header_length: usize,
    payload_left: usize,
    /// The payload being read belongs to a head.
    is_in_head_frame: bool,
    expects_continuation: bool,
    /// How many streams the peer has opened, and the id of the latest. The count wraps.
    streams: (u32, u32),
    longest: usize,
    /// The small DATA frames since this was last reset.
    pub small_frames: usize,
}

impl Default for Frames {
    fn default() -> Self {
        let payload_left = PREFACE.len();
        Self {
            header: [0; 9],
            header_length: 0,
            payload_left,
            is_in_head_frame: false,
            expects_continuation: false,
            streams: (0, 0),
            longest: 0,
            small_frames: 0,
        }
    }
}

impl Frames {
    pub fn feed(&mut self, mut bytes: &[u8]) {
        loop {
            let skipped = self.payload_left.min(bytes.len());
            self.payload_left -= skipped;
            let (taken, rest) = bytes[skipped..].split_at((9 - self.header_length).min(bytes.len() - skipped));
            self.header[self.header_length..][..taken.len()].copy_from_slice(taken);
            self.header_length += taken.len();
            if self.header_length < 9 {
                return;
            }
            let [high, middle, low, kind, flags, id @ ..] = self.header;
            let id = u32::from_be_bytes(id) & (u32::MAX >> 1);
            if kind == HEADERS && id > self.streams.1 {
                self.streams = (self.streams.0.wrapping_add(1), id);
            }
            self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            self.longest = self.longest.max(self.payload_left);
            self.small_frames += usize::from(kind == DATA && self.payload_left < SMALL_FRAME);
            self.is_in_head_frame = matches!(kind, HEADERS | CONTINUATION);
            self.expects_continuation = self.is_in_head_frame && flags & END_HEADERS == 0;
            self.header_length = 0;
            bytes = rest;
        }
    }

    pub fn streams(&self) -> u32 {
        self.streams.0
    }

    /// The longest frame so far. hyper holds a frame whole, and keeps the buffer.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// Part of a frame's own header counts too, since it may turn out to start a head.
    pub fn is_mid_head(&self) -> bool {
        self.expects_continuation || self.is_in_head_frame && self.payload_left > 0 || self.header_length > 0
    }
}
