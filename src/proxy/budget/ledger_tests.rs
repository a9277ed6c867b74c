//! The order of shedding, on injected time.

use super::Stall::{Blocked, Head, Idle, Waiting};
use super::*;

const SICK: usize = 0;
const HEALTHY: usize = 1;
const SOCKET: Cost = Cost { memory: 0, descriptors: 1, connections: 0 };
const CONNECTION: Cost = Cost { connections: 1, ..SOCKET };

/// Two apps. Times are milliseconds.
struct Bench {
    ledger: Ledger<&'static str>,
    start: Instant,
}

impl Bench {
    fn new(descriptors: u64, connections: u64) -> Self {
        let mut ledger = Ledger::new(Cost { memory: 1 << 40, descriptors, connections });
        ledger.has_several_apps = true;
        assert_eq!(["sick", "healthy"].map(|name| ledger.open_account(name.into())), [SICK, HEALTHY]);
        Self { ledger, start: Instant::now() }
    }

    fn add(&mut self, account: usize, name: &'static str, cost: Cost, stall: Option<Stall>, at: u64) -> Option<usize> {
        let (id, now) = (self.ledger.open(account, Cost::default(), name), self.start + Duration::from_millis(at));
        if self.ledger.admit(id, cost, Waiting, now).is_err() {
            self.ledger.close(id);
            return None;
        }
        self.ledger.set_stall(id, stall, now);
        Some(id)
    }

    /// Adds until one is refused, and returns how many got in.
    fn fill(&mut self, account: usize, cost: Cost, stall: Option<Stall>, at: u64) -> usize {
        std::iter::from_fn(|| self.add(account, "filler", cost, stall, at)).count()
    }

    fn shed(&mut self) -> Vec<&'static str> {
        self.ledger.victims.drain(..).map(|victim| victim.owner).collect()
    }
}

#[test]
fn resting_connections_go_first_then_the_longest_blocked_and_then_the_newcomer() {
    let mut bench = Bench::new(8, 100);
    bench.add(SICK, "blocked long", SOCKET, Some(Blocked), 0);
    bench.add(SICK, "waiting", SOCKET, Some(Waiting), 0);
    bench.add(SICK, "blocked", SOCKET, Some(Blocked), 10);
    bench.add(HEALTHY, "idle", SOCKET, Some(Idle), 20);
    bench.add(SICK, "head", SOCKET, Some(Head), 30);
    bench.add(SICK, "blocked just now", SOCKET, Some(Blocked), 1900);
    assert_eq!(bench.fill(SICK, SOCKET, None, 2000), 5);
    assert_eq!(bench.shed(), ["idle", "head", "blocked long", "blocked"]);
    assert_eq!(bench.ledger.account(SICK).shed, [0, 0, 1, 2, 0]);
}

#[test]
fn a_burst_does_not_shed_its_own_connections_before_they_are_read() {
    let mut bench = Bench::new(8, 100);
    bench.add(SICK, "new", SOCKET, Some(Head), 0);
    bench.fill(SICK, SOCKET, Some(Waiting), 10);
    assert!(bench.shed().is_empty());
    bench.fill(SICK, SOCKET, Some(Waiting), 100);
    assert_eq!(bench.shed(), ["new"]);
}

#[test]
fn nothing_is_shed_without_pressure() {
    let mut bench = Bench::new(80, 100);
    bench.add(SICK, "paused", SOCKET, Some(Blocked), 0);
    for _ in 0..69 {
        bench.add(HEALTHY, "busy", SOCKET, None, 3_600_000).unwrap();
    }
    assert_eq!(bench.shed(), [""; 0]);
}

#[test]
fn an_app_never_yields_to_one_that_holds_more() {
    let mut bench = Bench::new(80, 100);
    bench.add(HEALTHY, "paused", SOCKET, Some(Blocked), 0);
    bench.add(HEALTHY, "between two requests", SOCKET, Some(Idle), 4990);
    bench.add(HEALTHY, "just accepted", SOCKET, Some(Head), 4990);
    assert_eq!(bench.fill(SICK, SOCKET, Some(Waiting), 5000), 67);
    assert_eq!(bench.shed(), [""; 0]);
}

#[test]
fn a_small_app_gets_in_beside_tunnels_that_cannot_be_shed_and_leaves_room_for_a_third() {
    let mut bench = Bench::new(800, 1000);
    assert_eq!(bench.fill(SICK, SOCKET, None, 0), 700);
    assert_eq!(bench.fill(HEALTHY, SOCKET, None, 0), 50);
    let third = bench.ledger.open_account("third".into());
    assert_eq!(bench.fill(third, SOCKET, None, 0), 25);
    assert_eq!(bench.shed(), [""; 0]);
}

#[test]
fn hung_requests_may_take_every_connection_and_then_yield_to_another_app() {
    let mut bench = Bench::new(1000, 200);
    bench.add(SICK, "oldest", CONNECTION, Some(Waiting), 0);
    assert_eq!(bench.fill(SICK, CONNECTION, Some(Waiting), 10), 199);
    assert!(bench.add(HEALTHY, "new", CONNECTION, None, 20).is_some());
    assert_eq!(bench.shed(), ["oldest"]);
}

#[test]
fn tunnels_stop_short_of_max_connections_only_if_there_is_another_app() {
    let mut bench = Bench::new(1000, 200);
    assert_eq!(bench.fill(SICK, CONNECTION, None, 0), 177);
    bench.ledger.has_several_apps = false;
    assert_eq!(bench.fill(SICK, CONNECTION, None, 0), 23);
}

#[test]
fn a_stream_is_not_shed_for_a_connection_that_it_would_not_free() {
    let mut bench = Bench::new(1000, 1);
    bench.ledger.has_several_apps = false;
    bench.add(SICK, "connection", CONNECTION, None, 0);
    bench.add(SICK, "stream", SOCKET, Some(Blocked), 0);
    assert_eq!((bench.add(SICK, "new", CONNECTION, None, 5000), bench.shed()), (None, vec![]));
}

#[test]
fn the_longest_idle_is_evicted_but_spared_if_its_request_comes_first() {
    let mut bench = Bench::new(1000, 2);
    bench.ledger.has_several_apps = false;
    let older = bench.add(SICK, "older", CONNECTION, Some(Idle), 0).unwrap();
    bench.add(SICK, "newer", CONNECTION, Some(Idle), 1);
    bench.add(SICK, "new", CONNECTION, None, 2).unwrap();
    assert_eq!((bench.shed(), bench.ledger.is_shed(older)), (vec!["older"], true));
    assert_eq!(bench.ledger.admit(older, SOCKET, Waiting, bench.start), Ok(()));
    assert!(!bench.ledger.is_shed(older));
}

#[test]
fn a_lower_limit_sheds_the_largest_app_and_the_books_balance_afterwards() {
    let mut bench = Bench::new(1000, 100);
    let mut ids = vec![bench.add(HEALTHY, "healthy", SOCKET, Some(Blocked), 0).unwrap()];
    ids.extend(["a", "b", "c", "d"].map(|name| bench.add(SICK, name, SOCKET, Some(Blocked), 1).unwrap()));
    bench.ledger.limits.memory = 3 * cost::BLOCKED.memory;
    bench.ledger.shed_excess();
    assert_eq!(bench.shed(), ["a", "b"]);
    ids.into_iter().for_each(|id| bench.ledger.close(id));
    assert_eq!([bench.ledger.used, bench.ledger.stalled, bench.ledger.account(SICK).held], [Cost::default(); 3]);
}

#[test]
fn shed_memory_counts_as_resident_until_its_owner_lets_go() {
    let mut bench = Bench::new(100, 100);
    let id = bench.add(SICK, "head", Cost::bytes(1000), Some(Head), 0).unwrap();
    bench.ledger.limits.memory = 500;
    bench.ledger.shed_excess();
    assert_eq!((bench.shed(), bench.ledger.used().memory, bench.ledger.resident_memory()), (vec!["head"], 0, 1000));
    bench.ledger.close(id);
    assert_eq!(bench.ledger.resident_memory(), 0);
}

#[test]
fn in_a_burst_the_head_that_grows_is_shed_unless_its_app_holds_little() {
    let mut bench = Bench::new(100, 100);
    let [_, _, third, fourth] = ["first", "second", "third", "fourth"]
        .map(|name| bench.add(SICK, name, Cost::bytes(400), Some(Head), 0).unwrap());
    let healthy = bench.add(HEALTHY, "healthy", Cost::default(), Some(Head), 0).unwrap();
    bench.ledger.limits.memory = 1600;
    let mut shed_for = |id, memory| {
        bench.ledger.set_head_cost(id, Cost::bytes(memory));
        bench.shed()
    };
    assert_eq!(shed_for(fourth, 800), ["first"]);
    assert_eq!(shed_for(healthy, 50), ["second"]);
    assert_eq!(shed_for(third, 800), ["third"]);
}

#[test]
fn a_connection_counts_against_an_app_only_while_it_works_for_it() {
    let mut bench = Bench::new(100, 100);
    let (id, peer) = (bench.add(HEALTHY, "shared", CONNECTION, None, 0).unwrap(), Peer::new([192, 0, 2, 1].into()));
    let held = |bench: &Bench| (bench.ledger.account(HEALTHY).held.connections, bench.ledger.work().count());
    bench.ledger.begin_work(id, SICK, peer);
    assert_eq!(held(&bench), (0, 1));
    bench.ledger.set_stall(id, Some(Idle), bench.start);
    assert_eq!(held(&bench), (1, 0));
    bench.ledger.begin_work(id, SICK, peer);
    bench.ledger.close_account(SICK);
    assert_eq!(held(&bench), (1, 0));
}
