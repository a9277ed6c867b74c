//! How much of `max_memory` is left for traffic. Costs are estimates, and a peer can make hyper hold more than they
//! say, so the real RSS corrects them.

pub struct MemoryLimit {
    pub max_memory: u64,
    /// RSS without traffic.
    idle: u64,
    /// RSS that no lease accounts for.
    unaccounted: u64,
}

impl MemoryLimit {
    pub fn new(max_memory: u64) -> Self {
        Self { max_memory, idle: 0, unaccounted: 0 }
    }

    /// Kept for reloads and the control socket, and for what grows between two looks at RSS.
    fn reserve(&self) -> u64 {
        (self.max_memory / 8).max(3 << 20)
    }

    /// Whether the idle process takes over half of `max_memory`. Traffic then gets the other half all the same.
    pub fn is_too_small(&self) -> bool {
        self.idle > self.max_memory / 2
    }

    fn room_by_estimate(&self) -> u64 {
        self.max_memory.saturating_sub(self.idle.min(self.max_memory / 2) + self.reserve())
    }

    /// It never falls to nothing, since a healthy app must get in whatever a sick one has made the allocator keep.
    pub fn room(&self) -> u64 {
        self.room_by_estimate().saturating_sub(self.unaccounted).max(self.reserve() / 4)
    }

    pub fn is_exceeded_by(&self, rss: u64) -> bool {
        rss > self.idle + self.room_by_estimate()
    }

    /// It leaves room for the buffers of admitted work, which may not be full yet.
    pub fn rss_limit_for_queues(&self) -> u64 {
        self.idle + self.room_by_estimate() / 8 * 7
    }

    pub fn observe_idle(&mut self, rss: u64) {
        (self.idle, self.unaccounted) = (rss, 0);
    }

    /// Below the limit, RSS also holds freed memory that the allocator will use again, so it may only give room back.
    pub fn observe(&mut self, rss: u64, charged: u64) {
        let unaccounted = rss.saturating_sub(self.idle + charged);
        self.unaccounted = if self.is_exceeded_by(rss) { unaccounted } else { unaccounted.min(self.unaccounted) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rss_beyond_the_estimates_takes_room_away_until_it_is_gone() {
        let mut limit = MemoryLimit::new(64 << 20);
        limit.observe_idle(6 << 20);
        let mut room_after = |rss: u64, charged: u64| {
            limit.observe(rss << 20, charged << 20);
            limit.room() >> 20
        };
        assert_eq!(room_after(50, 10), 50, "freed memory is no reason to shed");
        assert_eq!(room_after(58, 10), 8, "2 MiB over, so 2 MiB less than is charged");
        assert_eq!(room_after(60, 1), 2, "some room stays for a healthy app");
        assert_eq!(room_after(26, 8), 38);
        assert_eq!(room_after(10, 8), 50);
    }
}
