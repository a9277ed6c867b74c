//! What a matching copy does not prove: that its listing is recent, and that it covers all the data.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::facts::Facts;
use super::verify::Verification;
use crate::text::date;

/// How far this machine's clock may lag behind the cluster's.
const CLOCK_SKEW: Duration = Duration::from_secs(120);
const EMPTY_CLAIM: &str = "persistentVolumeClaim";

/// A volume that may hold data, and that no checksum covers.
#[derive(Serialize)]
pub struct Unverified {
    name: String,
    /// The volume's field in a pod's spec, such as `nfs`.
    #[serde(rename = "type")]
    source: String,
}

impl fmt::Display for Unverified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = if self.source == EMPTY_CLAIM { "a claim, taken to be empty" } else { &self.source };
        write!(f, "{} ({source})", self.name)
    }
}

/// Fails a verification whose listing is out of date or leaves a claim out.
pub fn judge(verification: &mut Verification, facts: &Facts) {
    if let Some(stopped) = facts.workload.last_scaled()
        && stopped.duration_since(verification.listed_at).is_ok_and(|age| age > CLOCK_SKEW)
    {
        verification.problems.push(format!(
            "The listing is from {}, but {} was stopped or changed at {}, so the data may be newer. If the listing is \
             in fact later, set the clock of the machine that makes it.",
            date(verification.listed_at),
            facts.object(),
            date(stopped),
        ));
    }
    // tar makes a folder for an empty claim too.
    let missing: Vec<_> = unlisted_claims(verification, facts).filter(|name| !verification.has_folder(name)).collect();
    for claim in missing {
        verification.problems.push(format!("The claim {claim} is left out: the listing has nothing under {claim}/."));
    }
}

pub fn unverified(verification: Option<&Verification>, facts: &Facts) -> Vec<Unverified> {
    let mut volumes = facts.workload.volumes_outside_claims();
    // With nothing else to copy, the listing can only be of that one path.
    if verification.is_some() && facts.claims.is_empty() && facts.workload.host_paths().len() == 1 {
        volumes.retain(|(_, source)| *source != "hostPath");
    }
    let empty = verification.into_iter().flat_map(|verification| unlisted_claims(verification, facts));
    let all = volumes.into_iter().chain(empty.map(|claim| (claim, EMPTY_CLAIM)));
    all.map(|(name, source)| Unverified { name: name.into(), source: source.into() }).collect()
}

/// One claim is the whole copy, and each of several is a folder in it.
fn unlisted_claims<'a>(verification: &Verification, facts: &'a Facts) -> impl Iterator<Item = &'a str> {
    let claims = facts.claims.iter().map(|claim| claim.object.name.as_str());
    claims.filter(move |claim| facts.claims.len() > 1 && !verification.lists_folder(claim))
}
