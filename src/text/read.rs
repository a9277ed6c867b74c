//! Reading a file within limits of size and time, and decoding its bytes.

use std::cell::Cell;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. An invalid byte becomes U+FFFD, and every kind of line
/// end becomes `\n`.
pub fn decode_lossy(bytes: &[u8]) -> String {
    // Files joined with `cat` have a byte order mark at the start of each part.
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n").replace('\u{FEFF}', "")
}

/// Like [`decode_lossy`], for text in which every character matters, such as a password.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = decode_lossy(bytes);
    match text.lines().position(is_garbled) {
        Some(index) => Err(format!("line {} is not UTF-8 text; save it as UTF-8", index + 1)),
        None => Ok(text),
    }
}

/// Whether decoded text had invalid bytes, or has the NULs of a binary file or of UTF-16 without a byte order mark.
pub fn is_garbled(text: &str) -> bool {
    text.contains(['\0', char::REPLACEMENT_CHARACTER])
}

thread_local! {
    static PIPE_DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Within `work`, reading a pipe fails once `limit` has passed. Nothing else could free a thread that waits on one.
pub fn with_pipe_timeout<T>(limit: Duration, work: impl FnOnce() -> T) -> T {
    let outer = PIPE_DEADLINE.replace(Some(Instant::now() + limit));
    let result = work();
    PIPE_DEADLINE.set(outer);
    result
}

/// A file that fails with `FileTooLarge` when it is read past its limit.
pub struct LimitedFile {
    file: File,
    limit_mib: u64,
    bytes_read: u64,
    deadline: Option<Instant>,
}

impl LimitedFile {
    pub fn open(path: &Path, limit_mib: u64) -> io::Result<Self> {
        let deadline = PIPE_DEADLINE.get();
        let flags = if deadline.is_some() { libc::O_NONBLOCK } else { 0 };
        Ok(Self {
            file: OpenOptions::new().read(true).custom_flags(flags).open(path)?,
            limit_mib,
            bytes_read: 0,
            deadline,
        })
    }

    /// A regular file is always ready.
    fn wait_until_ready(&self, deadline: Instant) -> io::Result<()> {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&left))? {
            0 => Err(io::Error::new(ErrorKind::TimedOut, "it is a pipe, and nothing finished writing to it in time")),
            _ => Ok(()),
        }
    }
}

impl Read for LimitedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.deadline.map_or(Ok(()), |deadline| self.wait_until_ready(deadline))?;
        let count = self.file.read(buffer)?;
        self.bytes_read += count as u64;
        if self.bytes_read > self.limit_mib << 20 {
            return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {} MiB", self.limit_mib)));
        }
        Ok(count)
    }
}

/// Reads a whole file of at most `limit_mib` MiB.
pub fn read_file(path: &Path, limit_mib: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    LimitedFile::open(path, limit_mib)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Like [`read_file`], where `-` is stdin. Opening `/dev/stdin` would fail for a socket, or another user's pipe.
pub fn read_input(path: &Path, limit_mib: u64) -> io::Result<Vec<u8>> {
    if path != Path::new("-") {
        return read_file(path, limit_mib);
    }
    let (file, mut bytes) = (io::stdin().as_fd().try_clone_to_owned()?.into(), Vec::new());
    LimitedFile { file, limit_mib, bytes_read: 0, deadline: None }.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let saved = "\u{FEFF}a = \"é\"\r\nb\r";
        let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).unwrap(), "a = \"é\"\nb\n");
        }
        for bytes in [&little[..5], &little[2..], &big[2..]] {
            assert!(decode(bytes).unwrap_err().contains("save it as UTF-8"));
        }
    }

    #[test]
    fn an_invalid_byte_is_replaced_or_reported_with_its_line() {
        assert_eq!(decode_lossy(b"a # caf\xE9\r\n"), "a # caf\u{FFFD}\n");
        assert!(decode(b"fine\ncaf\xE9").unwrap_err().starts_with("line 2 "));
    }
}
