//! Reading text as people save it, and writing untrusted text safely.

mod escape;
mod fault;
mod format;
mod read;
mod shell;
mod stdout;

pub use escape::{printable, printable_json};
pub use fault::Fault;
pub use format::{date, list, size, wrap};
pub use read::{decode, decode_commented, read_file};
pub use shell::{shell_path, shell_word};
pub use stdout::{print, print_json};
