//! Reading text as people save it, and writing untrusted text safely.

mod edit;
mod escape;
mod fault;
mod format;
mod read;
mod shell;

pub use edit::{append, insert_after_lines, remove_lines};
pub use escape::{print, print_json, printable, printable_json};
pub use fault::Fault;
pub use format::{counted, date, excerpt, list, rough_duration, shorten, size, wrap};
pub use read::{LimitedFile, decode, decode_lossy, is_garbled, read_file, read_input, with_pipe_timeout};
pub use shell::{shell_path, shell_word};
