//! The problems, advice and commands that a step reports.

use serde::Serialize;

/// What is left of a step. The step holds when there are no problems.
#[derive(Default, Serialize)]
pub struct Todo {
    pub problems: Vec<String>,
    pub advice: Vec<String>,
    pub commands: Vec<String>,
}

impl Todo {
    pub fn problem(&mut self, sentence: impl Into<String>) {
        self.problems.push(sentence.into());
    }

    pub fn advise(&mut self, sentence: impl Into<String>) {
        self.advice.push(sentence.into());
    }

    pub fn run(&mut self, command: String) {
        self.commands.push(command);
    }
}
