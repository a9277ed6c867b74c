//! The format of `allow_file`.

use std::io::ErrorKind;
use std::path::Path;

use super::values;
use crate::policy::peers::NetSet;
use crate::text::{self, Fault};

const MAX_ENTRIES: usize = 100_000;
/// The size limit has room for `MAX_ENTRIES` IPv6 entries, each with a comment, in UTF-16.
const MAX_MIB: u64 = 32;

/// Why an allow file cannot be used.
#[derive(Debug)]
pub enum Unusable {
    /// The file is missing, empty or malformed, as it may be while another program writes it.
    Broken(Fault),
    TooLarge(Fault),
}

impl Unusable {
    pub fn into_fault(self) -> Fault {
        let (Self::Broken(fault) | Self::TooLarge(fault)) = self;
        fault
    }
}

pub fn read(path: &Path) -> Result<NetSet, Unusable> {
    let bytes = text::read_file(path, MAX_MIB).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => Unusable::TooLarge(Fault::unreadable(path, &error)),
        _ => Unusable::Broken(Fault::unreadable(path, &error)),
    })?;
    parse(&bytes, path)
}

pub fn parse(bytes: &[u8], path: &Path) -> Result<NetSet, Unusable> {
    let path = path.display();
    let broken = |what, remedy| Unusable::Broken(Fault::new(what, remedy));
    let text = text::decode_commented(bytes).map_err(|why| broken(format!("{path} is not text"), why))?;
    if text.trim().is_empty() {
        return Err(broken(format!("{path} is empty"), "to allow nobody, leave a # comment in it".into()));
    }
    let mut nets = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        for entry in values::split(line.split('#').next().unwrap_or_default()) {
            let net = values::net(entry.trim_matches(['"', '\'']));
            nets.push(net.map_err(|fault| broken(format!("{path}:{number}: {}", fault.what), fault.remedy))?);
        }
        if nets.len() > MAX_ENTRIES {
            let fault = Fault::new(format!("{path} has more than 100,000 entries"), "join addresses into networks");
            return Err(Unusable::TooLarge(fault));
        }
    }
    Ok(nets.into_iter().collect())
}
