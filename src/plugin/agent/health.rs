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

/// A Secret that has had another's certificates this often within [`CONFLICT_WINDOW`] has a second agent.
const TAKEOVERS_IN_CONFLICT: usize = 3;
const CONFLICT_WINDOW: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Health {
    outcomes: RefCell<BTreeMap<Task, Outcome>>,
    /// When we replaced another's certificates in a Secret.
    takeovers: RefCell<Vec<(Task, Instant)>>,
}

impl Health {
    /// Forgets every outcome. The agent is not healthy again until each task has succeeded.
    pub fn reset(&self, namespaces: &[String]) {
        let of_namespaces = namespaces.iter().flat_map(|name| [Task::Secret(name.clone()), Task::Slices(name.clone())]);
        let tasks = [Task::ApiServer, Task::Token, Task::Certificates, Task::Nodes].into_iter().chain(of_namespaces);
        self.outcomes.replace(tasks.map(|task| (task, Outcome::Untried)).collect());
        self.takeovers.take();
    }

    /// A long outage takes two lines in the log: its start and its end.
    pub fn record(&self, task: &Task, result: Result<(), String>) {
        let mut outcomes = self.outcomes.borrow_mut();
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

    pub fn note_takeover(&self, task: &Task) {
        self.takeovers.borrow_mut().push((task.clone(), Instant::now()));
    }

    /// Fails while another agent has this device's name. Ours then stops writing, so that one of the Pis keeps serving.
    pub fn check_conflict(&self, device: &str) -> Result<(), String> {
        let mut takeovers = self.takeovers.borrow_mut();
        takeovers.retain(|(_, when)| when.elapsed() < CONFLICT_WINDOW);
        let count = |task| takeovers.iter().filter(|(other, _)| other == task).count();
        match takeovers.iter().any(|(task, _)| count(task) >= TAKEOVERS_IN_CONFLICT) {
            true => {
                Err(format!("another agent keeps rewriting the Secret of `{device}`; stop it, and restart this one"))
            }
            false => Ok(()),
        }
    }

    /// For new certificates, which no Secret has yet.
    pub fn forget_secrets(&self) {
        for (task, outcome) in self.outcomes.borrow_mut().iter_mut() {
            if matches!((task, &outcome), (Task::Secret(_), Outcome::SucceedingSince(_))) {
                *outcome = Outcome::Untried;
            }
        }
    }

    /// For a task that has just changed something which the proxy or Traefik has yet to load.
    pub fn restart_clock(&self, task: &Task) {
        if let Some(Outcome::SucceedingSince(since)) = self.outcomes.borrow_mut().get_mut(task) {
            *since = Instant::now();
        }
    }

    /// Whether the files and every Secret have been in place for this long. While we cannot reach the API server,
    /// Traefik may not reach it either, so an outage starts the wait again.
    pub fn is_settled_for(&self, wait: Duration) -> bool {
        let outcomes = self.outcomes.borrow();
        let mut needed =
            outcomes.iter().filter(|(task, _)| matches!(task, Task::ApiServer | Task::Certificates | Task::Secret(_)));
        needed.all(|(_, outcome)| matches!(outcome, Outcome::SucceedingSince(since) if since.elapsed() >= wait))
    }

    pub fn is_healthy(&self) -> bool {
        let outcomes = self.outcomes.borrow();
        !outcomes.is_empty() && outcomes.values().all(|outcome| matches!(outcome, Outcome::SucceedingSince(_)))
    }

    /// Without the API server nothing else can work, so its problem stands alone.
    pub fn problems(&self) -> Vec<String> {
        let outcomes = self.outcomes.borrow();
        let problem = |outcome: &Outcome| if let Outcome::Failed(text) = outcome { Some(text.clone()) } else { None };
        match outcomes.get(&Task::ApiServer).and_then(problem) {
            Some(problem) => vec![problem],
            None => outcomes.values().filter_map(problem).collect(),
        }
    }
}
