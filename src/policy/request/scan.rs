//! One pass over a request's fields, which finds those that the rules need and those that must go.

use http::header::{HeaderMap, HeaderName, HeaderValue};

use crate::policy::fields::{HeaderFilter, LoginFields, is_ours, named_by_connection};

static X_FORWARDED_SERVER: HeaderName = HeaderName::from_static("x-forwarded-server");

/// The lines received for one name.
#[derive(Clone, Copy, Default)]
pub enum Lines<'a> {
    #[default]
    None,
    One(&'a HeaderValue),
    Many,
}

impl<'a> Lines<'a> {
    pub fn of(headers: &'a HeaderMap, name: &HeaderName) -> Self {
        let mut lines = Self::None;
        headers.get_all(name).iter().for_each(|value| lines.add(value));
        lines
    }

    fn add(&mut self, value: &'a HeaderValue) {
        *self = if self.is_present() { Self::Many } else { Self::One(value) };
    }

    pub fn is_present(self) -> bool {
        !matches!(self, Self::None)
    }

    pub fn only(self) -> Option<&'a [u8]> {
        if let Self::One(value) = self { Some(value.as_bytes()) } else { None }
    }
}

#[derive(Default)]
pub struct Scan<'a> {
    pub host: Lines<'a>,
    pub forwarded_for: Lines<'a>,
    pub forwarded_host: Lines<'a>,
    pub forwarded_port: Lines<'a>,
    pub forwarded_prefix: Lines<'a>,
    pub forwarded_proto: Lines<'a>,
    pub real_ip: Lines<'a>,
    pub origin: Lines<'a>,
    pub has_connection: bool,
    pub has_te: bool,
    pub stripped: Vec<HeaderName>,
    pub stripped_logins: LoginFields,
}

impl<'a> Scan<'a> {
    pub fn new(headers: &'a HeaderMap, filter: HeaderFilter<'_>, is_trusted: bool) -> Self {
        let mut scan = Self::default();
        for (name, value) in headers {
            match name.as_str() {
                "host" => scan.host.add(value),
                "x-forwarded-for" => scan.forwarded_for.add(value),
                "x-forwarded-host" => scan.forwarded_host.add(value),
                "x-forwarded-port" => scan.forwarded_port.add(value),
                "x-forwarded-prefix" => scan.forwarded_prefix.add(value),
                "x-forwarded-proto" => scan.forwarded_proto.add(value),
                "x-real-ip" => scan.real_ip.add(value),
                "content-length" => {}
                other => {
                    match other {
                        "origin" => scan.origin.add(value),
                        "connection" => scan.has_connection = true,
                        "te" => scan.has_te = true,
                        _ => {}
                    }
                    if filter.strips(other, is_trusted, &mut scan.stripped_logins) {
                        // Traefik sends this one with every request, and copying a received name allocates.
                        scan.stripped
                            .push(if other == "x-forwarded-server" { &X_FORWARDED_SERVER } else { name }.clone());
                    }
                }
            }
        }
        if scan.has_connection {
            // The fields matched above are the proxy's to decide, so naming them here removes nothing.
            let is_decided = |name: &HeaderName| is_ours(name.as_str());
            scan.stripped.extend(named_by_connection(headers).filter(|name| !is_decided(name)));
        }
        scan
    }
}
