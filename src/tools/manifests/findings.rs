//! The errors and warnings about one app.

use crate::text::Fault;

#[derive(Default)]
pub struct Findings {
    pub errors: Vec<Fault>,
    pub warnings: Vec<Fault>,
}

impl Findings {
    pub fn reject(&mut self, what: impl Into<String>, remedy: impl Into<String>) {
        self.errors.push(Fault::new(what, remedy));
    }

    pub fn warn(&mut self, what: impl Into<String>, remedy: impl Into<String>) {
        self.warnings.push(Fault::new(what, remedy));
    }
}
