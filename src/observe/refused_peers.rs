//! The peers that were refused recently, in bounded memory and a bounded number of log lines.

use std::time::{Duration, Instant};

use crate::control::status::RefusedPeer;
use crate::policy::peers::Peer;

const REMEMBERED: usize = 64;
const LINES_PER_PERIOD: u32 = 20;
const PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct RecentRefusal {
    peer: Peer,
    count: u64,
    last_seen: Instant,
}

#[derive(Debug, Default)]
pub struct RefusedPeers {
    /// The latest first.
    recent: Vec<RecentRefusal>,
    period_start: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl RefusedPeers {
    /// Records a refusal. Returns whether to log it: only a new peer is logged, and only a few in each period.
    pub fn record(&mut self, peer: Peer, now: Instant) -> bool {
        self.period_start.get_or_insert(now);
        let known = self.recent.iter().position(|refusal| refusal.peer == peer);
        let count = known.map_or(0, |index| self.recent.remove(index).count) + 1;
        self.recent.truncate(REMEMBERED - 1);
        self.recent.insert(0, RecentRefusal { peer, count, last_seen: now });
        let is_due = known.is_none() && self.lines < LINES_PER_PERIOD;
        if is_due {
            self.lines += 1
        } else {
            self.unlogged += 1
        }
        is_due
    }

    /// At the end of a period, or at shutdown, returns the number of unlogged refusals and the latest peer.
    pub fn summary(&mut self, now: Instant, is_final: bool) -> Option<(u64, Peer)> {
        self.period_start.take_if(|start| is_final || now - *start >= PERIOD)?;
        self.lines = 0;
        Some((std::mem::take(&mut self.unlogged), self.recent.first()?.peer)).filter(|&(count, _)| count > 0)
    }

    pub fn report(&self) -> impl Iterator<Item = RefusedPeer> {
        self.recent.iter().map(|refusal| RefusedPeer {
            address: refusal.peer.ip(),
            count: refusal.count,
            seconds_ago: refusal.last_seen.elapsed().as_secs(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_costs_bounded_memory_and_lines_and_is_summed_up() {
        let (mut refused_peers, start) = (RefusedPeers::default(), Instant::now());
        let peer = |n: u32| Peer::new(std::net::Ipv4Addr::from(n).into());
        assert_eq!((0..10_000).filter(|&n| refused_peers.record(peer(n), start)).count(), 20);
        assert_eq!(refused_peers.report().count(), 64);
        assert_eq!(refused_peers.summary(start + PERIOD / 2, false), None);
        assert_eq!(refused_peers.summary(start + PERIOD, false), Some((9_980, peer(9_999))));
        assert!(!refused_peers.record(peer(9_999), start + PERIOD));
        assert!(refused_peers.record(peer(20_000), start + PERIOD));
    }
}
