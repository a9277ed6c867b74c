//! The format of `allow_file`.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

use super::values;
use crate::policy::peers::NetSet;
use crate::text::{self, Fault, LimitedFile};

const MAX_ENTRIES: usize = 100_000;
/// The size limit has room for `MAX_ENTRIES` IPv6 entries, each with a comment, in UTF-16.
const MAX_MIB: u64 = 32;
const MAX_LINE_BYTES: usize = 64 << 10;

/// Why an allow file cannot be used.
#[derive(Debug)]
pub enum AllowFileError {
    /// The file is missing, empty or malformed, as it may be while another program writes it.
    Broken(Fault),
    TooLarge(Fault),
}

impl AllowFileError {
    pub fn into_fault(self) -> Fault {
        let (Self::Broken(fault) | Self::TooLarge(fault)) = self;
        fault
    }
}

pub fn read(path: &Path) -> Result<NetSet, AllowFileError> {
    let mut file = LimitedFile::open(path, MAX_MIB).map_err(|error| unreadable(path, &error))?;
    let parsed = parse(&mut file, path);
    // A file over the limit is refused as such, whatever it begins with.
    if matches!(parsed, Err(AllowFileError::Broken(_))) {
        io::copy(&mut file, &mut io::sink()).map_err(|error| unreadable(path, &error))?;
    }
    parsed
}

/// Reads a line at a time, since the file may be larger than the proxy's memory limit.
pub fn parse(source: impl Read, path: &Path) -> Result<NetSet, AllowFileError> {
    let mut reader = BufReader::new(DecodeReaderBytes::new(source));
    let (mut nets, mut number, mut is_blank) = (Vec::new(), 0, true);
    loop {
        let mut bytes = Vec::new();
        let read = reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes);
        if read.map_err(|error| unreadable(path, &error))? == 0 {
            break;
        }
        for line in text::decode_lossy(&bytes).lines() {
            number += 1;
            is_blank &= line.trim().is_empty();
            if bytes.len() == MAX_LINE_BYTES {
                let what = format!("`{}` is not an address or a network", text::excerpt(line));
                let fault = Fault::new(what, "write one on each line");
                return Err(malformed(path, number, &text::excerpt(line), fault));
            }
            for entry in values::split(line.split('#').next().unwrap_or_default()) {
                let entry = entry.trim_matches(['"', '\'']);
                nets.push(values::net(entry).map_err(|fault| malformed(path, number, entry, fault))?);
            }
        }
        if nets.len() > MAX_ENTRIES {
            let what = format!("{} has more than 100,000 entries", path.display());
            return Err(AllowFileError::TooLarge(Fault::new(what, "join addresses into networks")));
        }
    }
    if is_blank {
        let what = format!("{} is empty", path.display());
        return Err(AllowFileError::Broken(Fault::new(what, "to allow nobody, leave a # comment in it")));
    }
    Ok(nets.into_iter().collect())
}

fn malformed(path: &Path, line: usize, entry: &str, fault: Fault) -> AllowFileError {
    let Fault { what, remedy } = fault.quoting_briefly(entry);
    let remedy = if text::is_garbled(entry) { "the file is not UTF-8 text, so save it as UTF-8" } else { &remedy };
    AllowFileError::Broken(Fault::new(format!("{}:{line}: {what}", path.display()), remedy))
}

fn unreadable(path: &Path, error: &io::Error) -> AllowFileError {
    let fault = Fault::unreadable(path, error);
    if error.kind() == ErrorKind::FileTooLarge {
        AllowFileError::TooLarge(fault)
    } else {
        AllowFileError::Broken(fault)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_file_keeps_its_entries_and_line_numbers_in_each_encoding() {
        let lines: String = (0..5000).map(|n| format!("10.0.{}.{} # é\r\n", n / 250, n % 250)).collect();
        let utf16 = |text: &str| Vec::from_iter(format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        for encode in [|text: &str| text.as_bytes().to_vec(), utf16] {
            assert_eq!(parse(&encode(&lines)[..], "f".as_ref()).unwrap().nets().len(), 5000);
            let fault = parse(&encode(&format!("{lines}bad"))[..], "f".as_ref()).unwrap_err().into_fault();
            assert_eq!(fault.what, "f:5001: `bad` is not an address or a network");
        }
    }
}
