//! The PROXY protocol's header, in and out.

use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};

use proxy_header::{Error, ParseConfig, Protocol, ProxiedAddress, ProxyHeader};

use super::stream::Stream;

const MAX_BYTES: usize = 4096;
const V1_SIGNATURE: &[u8] = b"PROXY ";
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

/// The two ends of the original connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ends {
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

impl Ends {
    /// IPv4-mapped addresses become IPv4.
    pub fn new(source: SocketAddr, destination: SocketAddr) -> Self {
        let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        Self { source: canonical(source), destination: canonical(destination) }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// Its length, and its addresses unless it is LOCAL or UNKNOWN.
    Header(usize, Option<Ends>),
    Incomplete,
    Invalid,
}

pub fn parse(bytes: &[u8]) -> Parsed {
    let bytes = &bytes[..bytes.len().min(MAX_BYTES)];
    let could_be = |signature: &[u8]| bytes.iter().zip(signature).all(|(a, b)| a == b);
    let is_oversized = match bytes.get(14..16) {
        Some(&[high, low]) if could_be(V2_SIGNATURE) => 16 + usize::from(u16::from_be_bytes([high, low])) > MAX_BYTES,
        _ => false,
    };
    // The library would wait for more before it noticed either.
    if is_oversized || !could_be(V1_SIGNATURE) && !could_be(V2_SIGNATURE) {
        return Parsed::Invalid;
    }
    // It also looks for a v1 header's fields past the end of the line, and past the 107 bytes that one may have.
    let line_end = bytes.iter().position(|&byte| byte == b'\n').filter(|_| could_be(V1_SIGNATURE));
    let limit = if could_be(V1_SIGNATURE) { line_end.map_or(107, |end| (end + 1).min(107)) } else { MAX_BYTES };
    let config = ParseConfig { include_tlvs: false, ..ParseConfig::default() };
    match ProxyHeader::parse(&bytes[..bytes.len().min(limit)], config) {
        Ok((header, length)) => match header.proxied_address() {
            Some(ends) if ends.protocol != Protocol::Stream => Parsed::Invalid,
            ends => Parsed::Header(length, ends.map(|ends| Ends::new(ends.source, ends.destination))),
        },
        Err(Error::BufferTooShort) if bytes.len() < limit => Parsed::Incomplete,
        Err(_) => Parsed::Invalid,
    }
}

pub enum NoHeader {
    /// Closed without a byte, as Traefik's health checks do.
    Silent,
    Invalid,
}

/// Takes the header off the front of the stream.
pub async fn read(stream: &mut Stream) -> Result<Option<Ends>, NoHeader> {
    loop {
        if !matches!(poll_fn(|cx| stream.poll_read_ahead(cx, 4096)).await, Ok(1..)) {
            return Err(if stream.unread().is_empty() { NoHeader::Silent } else { NoHeader::Invalid });
        }
        match parse(stream.unread()) {
            Parsed::Incomplete => {}
            Parsed::Invalid => return Err(NoHeader::Invalid),
            Parsed::Header(length, ends) => {
                stream.skip(length);
                return Ok(ends);
            }
        }
    }
}

pub fn encode(Ends { mut source, mut destination }: Ends, is_v2: bool) -> Vec<u8> {
    // A header holds one family, and IPv6 can hold both.
    if source.is_ipv4() != destination.is_ipv4() {
        for end in [&mut source, &mut destination] {
            if let IpAddr::V4(address) = end.ip() {
                end.set_ip(address.to_ipv6_mapped().into());
            }
        }
    }
    let header = ProxyHeader::with_address(ProxiedAddress::stream(source, destination));
    let mut bytes = Vec::new();
    let encoded = if is_v2 { header.encode_v2(&mut bytes) } else { header.encode_v1(&mut bytes) };
    debug_assert!(encoded.is_ok(), "a TCP header of one family, with no TLVs, always encodes");
    bytes
}
