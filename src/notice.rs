//! An error or a warning, in the one shape that every command's JSON gives it. The field names must stay.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::Fault;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notice {
    /// A file, a flag or a variable.
    pub source: Option<String>,
    pub line: Option<usize>,
    pub key: Option<String>,
    pub message: String,
    pub remedy: Option<String>,
}

impl From<String> for Notice {
    fn from(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

impl From<Fault> for Notice {
    fn from(Fault { what, remedy }: Fault) -> Self {
        Self { remedy: Some(remedy), ..what.into() }
    }
}

pub fn as_lines(notices: &[Notice]) -> String {
    notices.iter().map(Notice::to_string).collect::<Vec<_>>().join("\n")
}

/// One line, for a log.
impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = &self.source {
            write!(f, "{source}:{} ", self.line.map(|line| format!("{line}:")).unwrap_or_default())?;
        }
        if let Some(key) = &self.key {
            write!(f, "{key}: ")?;
        }
        f.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}
