//! The frame follower ends in the same state however its input is split.
#![no_main]

use doorstep::proxy::hyper_compat::http2_frames::{Frames, PREFACE};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&step, frames)) = bytes.split_first() else { return };
    let stream = [PREFACE, frames].concat();
    let (mut whole, mut split) = (Frames::default(), Frames::default());
    whole.feed(&stream);
    stream.chunks(usize::from(step) + 1).for_each(|chunk| split.feed(chunk));
    assert_eq!(whole, split);
});
