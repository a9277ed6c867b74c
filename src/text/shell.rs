//! Quoting, for the shell commands that we print.

use std::borrow::Cow;
use std::path::Path;

/// Quotes `word` unless every shell takes it as it is.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if word.starts_with(|c| c != '=') && word.chars().all(plain) {
        return word.into();
    }
    // Only a NUL cannot be quoted, and no argument can hold one.
    shlex::try_quote(word).unwrap_or("''".into())
}

/// Quotes a path as one word of a shell command, which no program can take for an option.
pub fn shell_path(path: &Path) -> String {
    let path = path.to_string_lossy();
    shell_word(&if path.starts_with('-') { format!("./{path}").into() } else { path }).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_word_back_unchanged() {
        for word in ["plain", "", "a b", "it's", "$(date)", "`date`", "a;b", "*", "~", "=x", "{\"a\":1}", "\\", "!x"] {
            let script = format!("printf '[%s]' {}", shell_word(word));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), format!("[{word}]"));
        }
    }

    #[test]
    fn a_path_is_never_taken_for_an_option() {
        assert_eq!(shell_path(Path::new("-rf")), "./-rf");
        assert_eq!(shell_path(Path::new("-a b")), "'./-a b'");
    }
}
