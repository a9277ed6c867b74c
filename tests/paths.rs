//! A seeded property test of routing by path, against the ways in which known servers read one.

mod path_readings;

use doorstep::policy::HttpRules;
use doorstep::policy::refusal::Refusal;
use doorstep::policy::router::Router;
use doorstep::settings::values::public_url;
use path_readings::{PREFIXES, owner, readings};

const PIECES: [&str; 34] = [
    "/",
    "/",
    "/",
    "/",
    "/api",
    "/api",
    "api",
    "/v2",
    "/x",
    "/y",
    "/a.b",
    "/z",
    "/z",
    "/..",
    "/.",
    ".",
    "%2e",
    "/%2E%2e",
    "%2F",
    "%2f",
    "%5C",
    "\\",
    ";",
    ";p=1",
    "%3B",
    "/%61pi",
    "%252F",
    "/%252e%252e",
    "%20",
    "%",
    "/API",
    "/Y",
    "/%41pi",
    "/ap%C4%B1",
];

#[test]
fn no_target_reaches_one_app_while_a_reading_of_it_belongs_to_another() {
    let site = |prefix| public_url(&format!("https://app.example.org{prefix}")).unwrap();
    let apps = PREFIXES.map(|prefix| HttpRules { public_urls: vec![site(prefix)], ..HttpRules::default() });
    let (router, mut random) = (Router::new(apps.iter()), fastrand::Rng::with_seed(14));
    let (mut odd_ones_passed, mut refused) = (0, 0);
    for _ in 0..10_000 {
        let rest: String = (0..random.usize(..7)).map(|_| random.choice(PIECES).unwrap()).collect();
        let path = format!("{}{rest}", random.choice(["/", "/api", "/api/", "/x/"]).unwrap());
        match router.choose("app.example.org", &path) {
            Ok(app) => {
                let readings = readings(&path);
                readings.iter().for_each(|reading| assert_eq!(owner(reading), app, "{path} read as {reading}"));
                odd_ones_passed += usize::from(readings.iter().any(|reading| *reading != path));
            }
            Err(refusal) => {
                assert_eq!(refusal, Refusal::AmbiguousPath, "{path}");
                assert!(
                    ["%", "\\", ";", "//", "/.", "API", "Y"].iter().any(|odd| path.contains(odd)),
                    "{path} is plain"
                );
                refused += 1;
            }
        }
    }
    assert!(odd_ones_passed > 3000 && refused > 1000, "{odd_ones_passed} passed, {refused} refused");
}
