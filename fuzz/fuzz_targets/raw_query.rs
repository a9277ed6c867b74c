//! Encoding a query changes nothing outside it, loses nothing of it, and leaves nothing to encode.
#![no_main]

use doorstep::proxy::hyper_compat::raw_query::encode;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(encoded) = encode(bytes) else { return };
    assert_eq!(encode(&encoded), None);
    let start = bytes.iter().position(|&byte| byte == b'?').unwrap();
    let end = start + bytes[start..].iter().position(|&byte| byte == b' ').unwrap();
    assert!(!bytes[..end].contains(&b'\n'));
    let mut query = encoded.strip_prefix(&bytes[..start]).unwrap().strip_suffix(&bytes[end..]).unwrap();
    for &byte in &bytes[start..end] {
        query = query.strip_prefix(&[byte]).or_else(|| query.strip_prefix(format!("%{byte:02X}").as_bytes())).unwrap();
    }
    assert!(query.is_empty());
});
