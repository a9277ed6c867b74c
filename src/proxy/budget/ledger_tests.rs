//! Admission and shedding, on injected time.

use std::cell::Cell;
use std::rc::Rc;

use super::ShedKind::{Blocked, Head, Idle, Waiting};
use super::*;

const SICK: usize = 0;
const HEALTHY: usize = 1;
const REQUEST: Cost = Cost::bytes(100);
const CONNECTION: Cost = Cost { memory: 0, descriptors: 1, connections: 1 };

/// A name, and when the work counts as stalled.
type Work = (&'static str, Rc<Cell<Option<Instant>>>);

impl Owner for Work {
    fn deadline(&self) -> Option<(Instant, ShedKind)> {
        self.1.get().map(|deadline| (deadline, if self.0 == "hung" { Waiting } else { Blocked }))
    }

    fn restart(&self, now: Instant) {
        self.1.set(Some(now + Duration::from_secs(1)));
    }
}

/// Two apps. Times are milliseconds.
struct Bench {
    ledger: Ledger<Work>,
    start: Instant,
}

impl Bench {
    fn new(memory: u64, connections: u64) -> Self {
        let mut ledger = Ledger::new(Cost { memory, descriptors: 1 << 20, connections });
        ledger.has_several_apps = true;
        assert_eq!(["sick", "healthy"].map(|name| ledger.open_account(name.into())), [SICK, HEALTHY]);
        Self { ledger, start: Instant::now() }
    }

    fn time(&self, at: u64) -> Instant {
        self.start + Duration::from_millis(at)
    }

    /// A request that holds a tenth of its cost while it waits.
    fn request(&mut self, account: usize, name: &'static str, cost: Cost, stalls: Option<u64>, at: u64) -> usize {
        let id = self.ledger.open(account, Cost::default(), (name, Rc::new(stalls.map(|at| self.time(at)).into())));
        let held = Cost { memory: cost.memory / 10, ..cost };
        self.ledger.admit(id, account, held, cost - held, self.time(at));
        self.ledger.settle(self.time(at));
        id
    }

    /// Adds requests until one must wait, takes that back, and returns how many got in.
    fn fill(&mut self, account: usize, cost: Cost, stalls: Option<u64>) -> usize {
        let admitted = std::iter::repeat_with(|| {
            let id = self.request(account, "filler", cost, stalls, 0);
            let is_admitted = self.ledger.entries[id].state == State::Active;
            if !is_admitted {
                self.ledger.close(id);
            }
            is_admitted
        });
        let count = admitted.take_while(|&is_admitted| is_admitted).count();
        self.ledger.events.clear();
        count
    }

    fn rest(&mut self, account: usize, name: &'static str, cost: Cost, kind: ShedKind, at: u64) -> usize {
        let id = self.ledger.open(account, cost, (name, Rc::default()));
        self.ledger.set_resting(id, Some(kind), self.time(at));
        id
    }

    fn accept(&mut self, account: usize, at: u64) -> Result<(), Shortage> {
        let id = self.rest(account, "new", CONNECTION, Head, at);
        self.ledger.accept(id, self.time(at)).inspect_err(|_| self.ledger.close(id))
    }

    /// Who was admitted (+) or shed (-) since the last call.
    fn events(&mut self) -> String {
        let sign = |event| if matches!(event, Event::Admitted) { '+' } else { '-' };
        let events: Vec<_> =
            self.ledger.events.drain(..).map(|(work, event)| format!("{}{}", sign(event), work.0)).collect();
        events.join(" ")
    }

    fn tick(&mut self, at: u64) -> String {
        self.ledger.shed_stalled(self.time(at));
        self.ledger.settle(self.time(at));
        self.events()
    }
}

#[test]
fn an_app_holds_as_much_memory_as_it_leaves_free_so_the_next_always_gets_in() {
    let mut bench = Bench::new(80_000, 100);
    let third = bench.ledger.open_account("third".into());
    assert_eq!([SICK, HEALTHY, third].map(|account| bench.fill(account, REQUEST, None)), [400, 200, 100]);
}

#[test]
fn connections_stop_short_of_the_limit_only_if_there_is_another_app() {
    let mut bench = Bench::new(1000, 200);
    assert_eq!(bench.fill(SICK, CONNECTION, None), 177);
    bench.ledger.has_several_apps = false;
    assert_eq!(bench.fill(SICK, CONNECTION, None), 23);
}

#[test]
fn work_that_makes_progress_or_may_be_quiet_is_never_shed_and_the_queue_moves_in_order() {
    let mut bench = Bench::new(400, 100);
    let moving = bench.request(SICK, "moving", REQUEST, Some(60_000), 0);
    bench.request(SICK, "tunnel", REQUEST, None, 0);
    bench.request(SICK, "first", REQUEST, None, 1);
    bench.request(SICK, "second", REQUEST, None, 2);
    assert_eq!(bench.tick(30_000), "");
    bench.ledger.close(moving);
    assert_eq!(bench.tick(30_001), "+first");
    bench.ledger.limits.memory = 30;
    assert_eq!(bench.tick(30_002), "-second", "a lower limit cuts nothing that was admitted");
}

#[test]
fn stalled_work_of_the_largest_app_gives_way_to_another_after_half_a_second() {
    let mut bench = Bench::new(800, 100);
    for (name, stalls) in [("later", 20), ("earlier", 10), ("moving", 9000), ("latest", 30)] {
        bench.request(SICK, name, REQUEST, Some(stalls), 0);
    }
    bench.request(HEALTHY, "paused", REQUEST, Some(0), 0);
    bench.request(HEALTHY, "busy", REQUEST, None, 0);
    bench.request(SICK, "own", REQUEST, None, 0);
    assert_eq!(bench.tick(2000), "", "an app's own newcomers wait longer");
    bench.request(HEALTHY, "new", REQUEST, None, 2000);
    assert_eq!(bench.tick(2400), "");
    assert_eq!(bench.tick(2500), "-earlier +new");
}

#[test]
fn an_apps_own_stalled_work_gives_way_only_when_it_is_old_and_the_queue_stands_still() {
    let mut bench = Bench::new(400, 100);
    bench.request(SICK, "stalled", REQUEST, Some(0), 0);
    let busy = bench.request(SICK, "busy", REQUEST, None, 0);
    bench.request(SICK, "first", REQUEST, None, 1);
    bench.request(SICK, "second", REQUEST, None, 2);
    assert_eq!(bench.tick(4800), "");
    bench.ledger.close(busy);
    assert_eq!(bench.tick(4900), "+first");
    assert_eq!(bench.tick(5300), "");
    assert_eq!(bench.tick(5400), "-stalled +second");
}

#[test]
fn a_smaller_apps_stalled_work_is_never_shed() {
    let mut bench = Bench::new(800, 100);
    bench.request(HEALTHY, "paused", REQUEST, Some(0), 0);
    bench.fill(SICK, REQUEST, None);
    bench.request(SICK, "new", REQUEST, None, 0);
    assert_eq!(bench.tick(3_600_000), "");
}

#[test]
fn what_is_spare_gives_way_from_the_longest_rest_to_the_largest_apps_newest() {
    let mut bench = Bench::new(1000, 100);
    bench.fill(SICK, REQUEST, None);
    bench.rest(HEALTHY, "long idle", REQUEST, Idle, 0);
    bench.rest(HEALTHY, "between requests", REQUEST, Idle, 1900);
    bench.rest(SICK, "unread", REQUEST, Head, 1950);
    bench.rest(SICK, "dripping", REQUEST, Head, 1500);
    bench.request(SICK, "older", REQUEST, None, 1800);
    bench.request(SICK, "newer", REQUEST, None, 1900);
    bench.ledger.limits.memory = 600;
    assert_eq!(bench.tick(2000), "-long idle -dripping -newer -older -unread");
}

#[test]
fn the_queue_outgrows_its_estimate_only_while_the_real_rss_has_room() {
    let mut bench = Bench::new(1600, 100);
    bench.fill(SICK, REQUEST, None);
    for (count, has_room) in [(200, true), (50, false)] {
        for at in 0..count {
            bench.request(SICK, "waiting", REQUEST, None, at);
            bench.ledger.extend_queues(|| has_room);
        }
    }
    assert_eq!(bench.ledger.account(SICK).queue.len(), 210);
}

#[test]
fn at_max_connections_only_an_idle_or_a_long_stalled_connection_makes_room() {
    let mut bench = Bench::new(1000, 3);
    bench.ledger.has_several_apps = false;
    bench.request(SICK, "tunnel", CONNECTION, None, 0);
    bench.request(SICK, "stream", REQUEST, Some(0), 0);
    bench.request(SICK, "stalled", CONNECTION, Some(10), 0);
    let idle = bench.rest(SICK, "idle", CONNECTION, Idle, 0);
    assert_eq!((bench.accept(SICK, 1), bench.events()), (Ok(()), "-idle".into()));
    assert_eq!(bench.accept(SICK, 2), Err(Shortage::Connections));

    // It is spared if its request comes before its task has let go.
    bench.ledger.limits.connections = 4;
    assert_eq!(
        (bench.ledger.admit(idle, SICK, REQUEST, REQUEST, bench.time(3)), bench.ledger.is_shed(idle)),
        (None, false)
    );
    assert_eq!((bench.accept(SICK, 6000), bench.events()), (Ok(()), "-new".into()));
    assert_eq!((bench.accept(SICK, 6001), bench.events()), (Ok(()), "-stalled".into()));
}

#[test]
fn only_the_real_rss_cuts_work_that_has_not_stalled() {
    let mut bench = Bench::new(1000, 100);
    for (name, stalls) in [("c", 3000), ("a", 1000), ("b", 2000)] {
        bench.request(SICK, name, REQUEST, Some(stalls), 0);
    }
    bench.ledger.limits.memory = 250;
    assert_eq!(bench.tick(500), "");
    bench.ledger.shed_for_rss(bench.time(0));
    assert_eq!((bench.events(), bench.ledger.leaving), ("-a -b".into(), 200));
}

#[test]
fn in_a_burst_the_head_that_grows_is_shed_unless_its_app_holds_little() {
    let mut bench = Bench::new(1600, 100);
    let [_, _, third, fourth] =
        ["first", "second", "third", "fourth"].map(|name| bench.rest(SICK, name, Cost::bytes(400), Head, 0));
    let healthy = bench.rest(HEALTHY, "healthy", Cost::default(), Head, 0);
    let mut shed_for = |id, memory| {
        bench.ledger.set_cost(id, Cost::bytes(memory));
        bench.ledger.shed_if_in_burst(id);
        bench.tick(200)
    };
    assert_eq!(shed_for(fourth, 800), "-first");
    assert_eq!(shed_for(healthy, 50), "-second");
    assert_eq!(shed_for(third, 800), "-third");
}

#[test]
fn a_connection_counts_against_an_app_only_while_it_works_for_it() {
    let mut bench = Bench::new(100, 100);
    let id = bench.rest(HEALTHY, "shared", CONNECTION, Idle, 0);
    let held = |bench: &Bench| bench.ledger.account(HEALTHY).usage.total().connections;
    bench.ledger.admit(id, SICK, Cost::default(), Cost::default(), bench.start);
    assert_eq!(held(&bench), 0);
    bench.ledger.set_resting(id, Some(Idle), bench.start);
    assert_eq!(held(&bench), 1);
    bench.ledger.admit(id, SICK, Cost::default(), Cost::default(), bench.start);
    bench.ledger.close_account(SICK);
    assert_eq!(held(&bench), 1);
}

#[test]
fn the_books_balance_however_a_request_ends() {
    let (mut bench, mut random, mut open) = (Bench::new(1000, 100), fastrand::Rng::with_seed(3), Vec::new());
    for at in (0..200_000).step_by(100) {
        open.push(bench.request(random.usize(..2), "any", REQUEST, Some(at + random.u64(..9000)), at));
        bench.tick(at);
        while open.len() > random.usize(..200) || at == 199_900 && !open.is_empty() {
            let id = open.swap_remove(random.usize(..open.len()));
            bench.ledger.release(id, REQUEST);
            assert_eq!(bench.ledger.entries[id].cost, Cost::default());
            bench.ledger.close(id);
        }
    }
    let ledger = &bench.ledger;
    assert!(ledger.account(SICK).shed[Blocked as usize] > 0 && !ledger.is_under_pressure());
    assert_eq!(([ledger.usage, ledger.account(SICK).usage], ledger.leaving), ([Usage::default(); 2], 0));
}

#[test]
fn a_blocked_transfer_is_shed_after_a_hung_request_unless_it_has_been_blocked_for_long() {
    for (hangs_at, expected) in [(3_000, "-hung +new"), (40_000, "-video +new")] {
        let mut bench = Bench::new(1000, 100);
        bench.request(SICK, "video", REQUEST, Some(0), 0);
        bench.request(SICK, "hung", REQUEST, Some(hangs_at), 0);
        bench.fill(SICK, REQUEST, None);
        bench.request(SICK, "new", REQUEST, None, hangs_at);
        assert_eq!([bench.tick(hangs_at + 4_000), bench.tick(hangs_at + 5_000)].concat(), expected);
    }
}
