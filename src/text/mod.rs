//! Reading text as people save it, and writing untrusted text safely.

mod edit;
mod escape;
mod fault;
mod format;
mod open;
mod read;
mod shell;
mod stdout;

pub use edit::{append, insert_after_lines, remove_lines};
pub use escape::{printable, printable_json};
pub use fault::Fault;
pub use format::{counted, date, excerpt, list, rough_duration, shorten, size, wrap};
pub use open::{LimitedFile, read_file, with_pipe_limit};
pub use read::{decode, decode_lossy, is_garbled};
pub use shell::{shell_path, shell_word};
pub use stdout::{print, print_json};
