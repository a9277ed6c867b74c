//! How each of the agent's tasks last went.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::plugin::output::log;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    ApiServer,
    Token,
    Certificates,
    Nodes,
    /// These two have their namespace.
    Secret(String),
    Slices(String),
}

enum Outcome {
    Untried,
    SucceedingSince(Instant),
    Failed(String),
}

#[derive(Default)]
pub struct Health(RefCell<BTreeMap<Task, Outcome>>);

impl Health {
    /// Forgets every outcome. The agent is not healthy again until each task has succeeded.
    pub fn reset(&self, namespaces: &[String]) {
        let of_namespaces = namespaces.iter().flat_map(|name| [Task::Secret(name.clone()), Task::Slices(name.clone())]);
        let tasks = [Task::ApiServer, Task::Token, Task::Certificates, Task::Nodes].into_iter().chain(of_namespaces);
        self.0.replace(tasks.map(|task| (task, Outcome::Untried)).collect());
    }

    /// A long outage takes two lines in the log: its start and its end.
    pub fn record(&self, task: &Task, result: Result<(), String>) {
        let mut outcomes = self.0.borrow_mut();
        let outcome = outcomes.entry(task.clone()).or_insert(Outcome::Untried);
        match (&*outcome, &result) {
            (Outcome::SucceedingSince(_), Ok(())) => return,
            (Outcome::Failed(before), Err(problem)) if before == problem => return,
            (Outcome::Failed(before), Ok(())) => log(&format!("recovered from: {before}")),
            (_, Err(problem)) => log(&format!("warning: {problem}")),
            (Outcome::Untried, Ok(())) => {}
        }
        *outcome = result.map_or_else(Outcome::Failed, |()| Outcome::SucceedingSince(Instant::now()));
    }

    /// For new certificates, which no Secret has yet.
    pub fn forget_secrets(&self) {
        for (task, outcome) in self.0.borrow_mut().iter_mut() {
            if matches!((task, &outcome), (Task::Secret(_), Outcome::SucceedingSince(_))) {
                *outcome = Outcome::Untried;
            }
        }
    }

    /// For a task that has just changed something which the proxy or Traefik has yet to load.
    pub fn restart_clock(&self, task: &Task) {
        if let Some(Outcome::SucceedingSince(since)) = self.0.borrow_mut().get_mut(task) {
            *since = Instant::now();
        }
    }

    /// Whether the files and every Secret have been in place for this long. While we cannot reach the API server,
    /// Traefik may not reach it either, so an outage starts the wait again.
    pub fn is_settled_for(&self, wait: Duration) -> bool {
        let outcomes = self.0.borrow();
        let mut needed =
            outcomes.iter().filter(|(task, _)| matches!(task, Task::ApiServer | Task::Certificates | Task::Secret(_)));
        needed.all(|(_, outcome)| matches!(outcome, Outcome::SucceedingSince(since) if since.elapsed() >= wait))
    }

    pub fn is_healthy(&self) -> bool {
        let outcomes = self.0.borrow();
        !outcomes.is_empty() && outcomes.values().all(|outcome| matches!(outcome, Outcome::SucceedingSince(_)))
    }

    /// Without the API server nothing else can work, so its problem stands alone.
    pub fn problems(&self) -> Vec<String> {
        let outcomes = self.0.borrow();
        let problem = |outcome: &Outcome| if let Outcome::Failed(text) = outcome { Some(text.clone()) } else { None };
        match outcomes.get(&Task::ApiServer).and_then(problem) {
            Some(problem) => vec![problem],
            None => outcomes.values().filter_map(problem).collect(),
        }
    }
}
