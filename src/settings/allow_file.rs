//! The format of `allow_file`.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use ipnet::IpNet;

use super::values;
use crate::policy::peers::NetSet;
use crate::text::{self, Fault, LimitedFile};

const MAX_ENTRIES: usize = 100_000;
/// The size limit has room for `MAX_ENTRIES` IPv6 entries, each with a comment, in UTF-16.
const MAX_MIB: u64 = 32;
/// Far longer than any network, even in quotes and brackets.
const MAX_ENTRY_BYTES: usize = 256;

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
    let mut file = LimitedFile::open(path, MAX_MIB).map_err(|error| unreadable(path, &error))?;
    let parsed = parse(&mut file, path);
    // A file over the limit is refused as such, whatever it begins with.
    if matches!(parsed, Err(Unusable::Broken(_))) {
        io::copy(&mut file, &mut io::sink()).map_err(|error| unreadable(path, &error))?;
    }
    parsed
}

/// Holds one entry of the text at a time, so memory grows only with the list.
pub fn parse(source: impl Read, path: &Path) -> Result<NetSet, Unusable> {
    let mut parser = Parser {
        path,
        nets: Vec::new(),
        entry: String::new(),
        line: 1,
        previous: '\n',
        in_comment: false,
        is_blank: true,
    };
    let mut outcome = Ok(());
    let decoded = text::decode_in_pieces(source, |piece| {
        outcome = piece.chars().try_for_each(|c| parser.push(c));
        outcome.is_ok()
    });
    decoded.map_err(|error| unreadable(path, &error))?;
    outcome.and_then(|()| parser.end_entry())?;
    if parser.is_blank {
        return Err(broken(format!("{} is empty", path.display()), "to allow nobody, leave a # comment in it"));
    }
    Ok(parser.nets.into_iter().collect())
}

struct Parser<'a> {
    path: &'a Path,
    nets: Vec<IpNet>,
    entry: String,
    line: usize,
    previous: char,
    in_comment: bool,
    is_blank: bool,
}

impl Parser<'_> {
    fn push(&mut self, c: char) -> Result<(), Unusable> {
        match (std::mem::replace(&mut self.previous, c), c) {
            // Files joined with `cat` have a byte order mark at the start of each part.
            ('\r', '\n') | (_, '\u{FEFF}') => {}
            (_, '\r' | '\n') => {
                self.end_entry()?;
                (self.line, self.in_comment) = (self.line + 1, false);
            }
            _ if self.in_comment => {}
            _ if c.is_whitespace() => self.end_entry()?,
            (_, '#' | ',') => {
                self.end_entry()?;
                (self.in_comment, self.is_blank) = (c == '#', false);
            }
            (_, char::REPLACEMENT_CHARACTER) => return Err(not_text(self.path, text::not_utf8(self.line))),
            _ => {
                self.entry.push(c);
                self.is_blank = false;
                if self.entry.len() > MAX_ENTRY_BYTES {
                    let what = format!("`{}` is not an address or a network", text::excerpt(&self.entry));
                    return Err(self.bad_entry(Fault::new(what, "check that the path names the right file")));
                }
            }
        }
        Ok(())
    }

    fn end_entry(&mut self) -> Result<(), Unusable> {
        if self.entry.is_empty() {
            return Ok(());
        }
        let net = values::net(self.entry.trim_matches(['"', '\''])).map_err(|fault| self.bad_entry(fault))?;
        if self.nets.len() == MAX_ENTRIES {
            let what = format!("{} has more than 100,000 entries", self.path.display());
            return Err(Unusable::TooLarge(Fault::new(what, "join addresses into networks")));
        }
        self.nets.push(net);
        self.entry.clear();
        Ok(())
    }

    fn bad_entry(&self, fault: Fault) -> Unusable {
        broken(format!("{}:{}: {}", self.path.display(), self.line, fault.what), fault.remedy)
    }
}

fn broken(what: String, remedy: impl Into<String>) -> Unusable {
    Unusable::Broken(Fault::new(what, remedy))
}

fn not_text(path: &Path, why: String) -> Unusable {
    broken(format!("{} is not text", path.display()), why)
}

fn unreadable(path: &Path, error: &io::Error) -> Unusable {
    match error.kind() {
        ErrorKind::FileTooLarge => Unusable::TooLarge(Fault::unreadable(path, error)),
        ErrorKind::InvalidData => not_text(path, error.to_string()),
        _ => Unusable::Broken(Fault::unreadable(path, error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_and_line_numbers_survive_the_edges_of_the_pieces() {
        let lines: String = (0..5000).map(|n| format!("10.0.{}.{} # é\r\n", n / 250, n % 250)).collect();
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
        for encode in [|text: &str| text.as_bytes().to_vec(), utf16] {
            assert_eq!(parse(&encode(&lines)[..], "f".as_ref()).unwrap().nets().len(), 5000);
            let fault = parse(&encode(&format!("{lines}bad"))[..], "f".as_ref()).unwrap_err().into_fault();
            assert_eq!(fault.what, "f:5001: `bad` is not an address or a network");
        }
    }
}
