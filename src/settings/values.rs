//! Parsers for single values. Each error says what to write instead.

use std::net::IpAddr;
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use tracing::level_filters::LevelFilter;

use super::keywords::Keyword;
use crate::policy::fields::NamePattern;
use crate::policy::host::{Authority, Site, is_plain_path, split_url};
use crate::policy::peers::{NetSet, unmapped};
use crate::text::Fault;

/// Whether the text is `none`, which switches a key off so that a flag can undo what the file says.
pub fn is_none(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("none")
}

/// The items of a list that is written as one value.
pub fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

pub fn net(text: &str) -> Result<IpNet, Fault> {
    let (address, length) = text.split_once('/').map_or((text, None), |(address, length)| (address, Some(length)));
    // The standard parser refuses `010`, which some tools read as octal and ipnet as decimal.
    let address: IpAddr = address.trim_matches(['[', ']']).parse().map_err(|_| {
        let remedy = "write an address such as 192.0.2.10, or a network such as 192.0.2.0/28";
        Fault::new(format!("`{text}` is not an address or a network"), remedy)
    })?;
    let single = IpNet::from(address);
    let net =
        length.map_or(Some(single), |length| IpNet::new(address, length.parse().ok()?).ok()).ok_or_else(|| {
            let remedy = format!("after the slash, write a number from 0 to {}", single.max_prefix_len());
            Fault::new(format!("`{text}` has no valid prefix length"), remedy)
        })?;
    if net != net.trunc() {
        let remedy = format!("write {} for the whole network, or {single} for the one address", net.trunc());
        return Err(Fault::new(format!("`{text}` has host bits set"), remedy));
    }
    Ok(unmapped(net))
}

/// A warning, if one of the networks holds every address.
pub fn means_everyone(nets: &NetSet) -> Option<Fault> {
    let everyone = nets.nets().iter().find(|net| net.prefix_len() == 0)?;
    let remedy = "list only the cluster's nodes; `kubectl doorstep nodes` prints them";
    Some(Fault::new(format!("{everyone} means everyone"), remedy))
}

/// Shows a network, leaving out the prefix length of a single address.
pub fn net_as_written(net: &IpNet) -> String {
    if net.prefix_len() == net.max_prefix_len() { net.addr().to_string() } else { net.to_string() }
}

pub fn switch(text: &str) -> Result<bool, Fault> {
    let on = ["true", "yes", "on", "1"].iter().any(|word| word.eq_ignore_ascii_case(text));
    let off = ["false", "no", "off", "0"].iter().any(|word| word.eq_ignore_ascii_case(text));
    if on || off { Ok(on) } else { Err(Fault::new(format!("`{text}` is neither on nor off"), "write true or false")) }
}

pub fn log_level(text: &str) -> Result<LevelFilter, Fault> {
    LevelFilter::parse(if text.eq_ignore_ascii_case("warning") { "warn" } else { text })
}

pub fn count(text: &str) -> Result<usize, Fault> {
    let count = text.replace('_', "").parse::<u32>().ok().filter(|&count| count > 0);
    count
        .map(|count| count as usize)
        .ok_or_else(|| Fault::new(format!("`{text}` is not a count"), "write a whole number, 1 or more"))
}

/// A number of threads, or `None` for `auto`.
pub fn threads(text: &str) -> Result<Option<usize>, Fault> {
    match count(text) {
        Ok(count @ ..=256) => Ok(Some(count)),
        _ if text.eq_ignore_ascii_case("auto") => Ok(None),
        _ => {
            Err(Fault::new(format!("`{text}` is not a number of threads"), "write a number from 1 to 256, or \"auto\""))
        }
    }
}

pub fn duration(text: &str) -> Result<Duration, Fault> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    match humantime::parse_duration(&text.to_ascii_lowercase()) {
        Ok(duration) if duration <= YEAR => Ok(duration),
        Ok(_) => Err(Fault::new(format!("`{text}` is longer than a year"), "write a shorter time")),
        Err(_) if text.parse::<u64>().is_ok() => {
            Err(Fault::new(format!("`{text}` has no unit"), format!("write \"{text}s\" or \"{text}ms\"")))
        }
        Err(_) => Err(Fault::new(
            format!("`{text}` is not a length of time"),
            "write one such as \"500ms\", \"5s\" or \"2m\"",
        )),
    }
}

pub fn timeout(text: &str) -> Result<Duration, Fault> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| Fault::new("a timeout cannot be zero", "write a time above zero, or remove the key"))
}

pub fn size(text: &str) -> Result<u64, Fault> {
    match text.parse() {
        // In other proxies 0 means no limit. Here it would refuse every body.
        Ok(ByteSize(0)) => Err(Fault::new("a limit of 0 is ambiguous", "remove the key for no limit")),
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) => Err(Fault::new(format!("`{text}` is not a size"), "write one such as \"100MiB\" or \"2GB\"")),
    }
}

pub fn memory_size(text: &str) -> Result<u64, Fault> {
    match size(text) {
        Ok(bytes) if bytes >= 16 << 20 => Ok(bytes),
        Err(fault) if text.parse::<ByteSize>().is_err() => Err(fault),
        _ => Err(Fault::new(format!("`{text}` is too little memory"), "write \"16MiB\" or more, or remove the key")),
    }
}

pub fn app_name(text: &str) -> Result<String, Fault> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
    if !is_plain || !(1..=63).contains(&text.len()) {
        return Err(Fault::new(format!("`{text}` cannot name an app"), "use up to 63 letters, digits, `-` and `_`"));
    }
    Ok(text.to_owned())
}

pub fn public_url(text: &str) -> Result<Site, Fault> {
    let remedy = match split_url(text.as_bytes()) {
        Some((scheme, authority, path)) => {
            let path = str::from_utf8(path).unwrap_or_default().trim_end_matches('/');
            if path.is_empty() || is_plain_path(path.as_bytes()) {
                return Ok(Site::new(scheme, authority, path));
            }
            if let Some(base) = text.strip_suffix("/*") {
                return Err(Fault::new(
                    format!("`{text}` has a wildcard"),
                    format!("write {base}, which covers all below it"),
                ));
            }
            "leave out the query and the fragment, and keep any path plain".to_owned()
        }
        None if Authority::parse(text.trim_end_matches('/').as_bytes()).is_some() => format!("write https://{text}"),
        None if !text.is_ascii() => "write the host name in its xn-- form".to_owned(),
        None => "write one such as https://app.example.org, with no wildcard or user name".to_owned(),
    };
    Err(Fault::new(format!("`{text}` is not a site's URL"), remedy))
}

/// An origin, in the form that a browser sends in the `Origin` header.
pub fn origin(text: &str) -> Result<String, Fault> {
    let origin = text.trim_end_matches('/').to_ascii_lowercase();
    if let Some((scheme, authority, b"")) = split_url(origin.as_bytes()) {
        return Ok(Site::new(scheme, authority, "").origin().to_owned());
    }
    let is_scheme =
        |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b));
    match origin.split_once("://") {
        Some((scheme, host)) if is_scheme(scheme) && Authority::parse(host.as_bytes()).is_some() => Ok(origin),
        _ if origin == "null" => Ok(origin),
        _ => {
            Err(Fault::new(format!("`{text}` is not an origin"), "write a scheme and a host, with no path or wildcard"))
        }
    }
}

pub fn header_pattern(text: &str) -> Result<NamePattern, Fault> {
    match NamePattern::parse(text) {
        Some(pattern) if pattern.is_reserved() => {
            Err(Fault::new(format!("the proxy itself controls `{text}`"), "remove it from this list"))
        }
        Some(pattern) => Ok(pattern),
        None => {
            Err(Fault::new(format!("`{text}` is not a header name"), "write one such as Remote-User or X-Authentik-*"))
        }
    }
}

pub fn health_path(text: &str) -> Result<String, Fault> {
    if !is_plain_path(text.as_bytes()) {
        return Err(Fault::new(format!("`{text}` is not a plain path"), "write one such as /healthz, with no query"));
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn each_documented_unit_of_size_keeps_its_meaning() {
        let sizes = ["1", "3M", "3MB", "3 mb", "3Mi", "100MiB", "1.5GB"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [1, 3_000_000, 3_000_000, 3_000_000, 3 << 20, 100 << 20, 1_500_000_000]);
    }

    #[test]
    fn what_is_not_a_size_is_refused() {
        for text in ["1.5", "MB", "-1", "1,5MB", "1_000", "1e3", "1.2.3k", "5 bytes", "1ib", "1 M B"] {
            assert!(size(text).unwrap_err().what.ends_with("is not a size"), "{text}");
        }
        for text in ["0", "0MB", "0.5b"] {
            assert!(size(text).unwrap_err().what.contains("ambiguous"), "{text}");
        }
    }
}
