//! The peers that were refused lately, in bounded memory and a bounded number of log lines.

use std::time::{Duration, Instant};

use crate::control::status::RefusedPeer;
use crate::policy::peers::Peer;

const REMEMBERED: usize = 64;
const LINES_PER_PERIOD: u32 = 20;
const PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct Stranger {
    peer: Peer,
    count: u64,
    last_seen: Instant,
}

#[derive(Debug, Default)]
pub struct Strangers {
    /// The latest first.
    recent: Vec<Stranger>,
    period_start: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl Strangers {
    /// Whether this refusal is due a line of its own.
    pub fn record(&mut self, peer: Peer, now: Instant) -> bool {
        self.period_start.get_or_insert(now);
        let known = self.recent.iter().position(|stranger| stranger.peer == peer);
        let count = known.map_or(0, |index| self.recent.remove(index).count) + 1;
        self.recent.truncate(REMEMBERED - 1);
        self.recent.insert(0, Stranger { peer, count, last_seen: now });
        let is_due = known.is_none() && self.lines < LINES_PER_PERIOD;
        if is_due {
            self.lines += 1
        } else {
            self.unlogged += 1
        }
        is_due
    }

    /// Once a period is over, or at the very end: how many refusals had no line, and the latest peer.
    pub fn summary(&mut self, now: Instant, is_final: bool) -> Option<(u64, Peer)> {
        self.period_start.take_if(|start| is_final || now - *start >= PERIOD)?;
        self.lines = 0;
        Some((std::mem::take(&mut self.unlogged), self.recent.first()?.peer)).filter(|&(count, _)| count > 0)
    }

    pub fn report(&self) -> impl Iterator<Item = RefusedPeer> {
        self.recent.iter().map(|stranger| RefusedPeer {
            address: stranger.peer.ip(),
            count: stranger.count,
            seconds_ago: stranger.last_seen.elapsed().as_secs(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_costs_bounded_memory_and_lines_and_is_summed_up() {
        let (mut strangers, start) = (Strangers::default(), Instant::now());
        let peer = |n: u32| Peer::new(std::net::Ipv4Addr::from(n).into());
        assert_eq!((0..10_000).filter(|&n| strangers.record(peer(n), start)).count(), 20);
        assert_eq!(strangers.report().count(), 64);
        assert_eq!(strangers.summary(start + PERIOD / 2, false), None);
        assert_eq!(strangers.summary(start + PERIOD, false), Some((9_980, peer(9_999))));
        assert!(!strangers.record(peer(9_999), start + PERIOD));
        assert!(strangers.record(peer(20_000), start + PERIOD));
    }
}
