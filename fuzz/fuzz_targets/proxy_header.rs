//! A header is the same however it is split, and one that we write reads back as it was.
#![no_main]

use doorstep::proxy::proxy_header::{Parsed, encode, parse};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Parsed::Header(length, ends) = parse(bytes) else { return };
    assert!(length <= bytes.len().min(4096));
    assert!((0..length).all(|cut| parse(&bytes[..cut]) == Parsed::Incomplete));
    assert_eq!(parse(&bytes[..length]), Parsed::Header(length, ends));
    for (ends, is_v2) in ends.into_iter().flat_map(|ends| [(ends, false), (ends, true)]) {
        let written = encode(ends, is_v2);
        assert_eq!(parse(&written), Parsed::Header(written.len(), Some(ends)));
    }
});
