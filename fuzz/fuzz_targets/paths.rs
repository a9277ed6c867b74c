//! The readings of a path. No server that the model knows may read one as another app's, as leaving an open path, or,
//! once its prefix is stripped, as naming a host.
#![no_main]

#[path = "../../tests/path_readings/mod.rs"]
mod path_readings;

use std::sync::LazyLock;

use doorstep::policy::path::{Prefixes, choose, is_open, is_under, may_name_host};
use http::uri::PathAndQuery;
use path_readings::{PREFIXES, owner, readings};

static APPS: LazyLock<Prefixes<usize>> = LazyLock::new(|| PREFIXES.into_iter().zip(0..).collect());
static OPEN: LazyLock<Prefixes<()>> = LazyLock::new(|| [("/api/v2", ())].into_iter().collect());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(target) = PathAndQuery::try_from([b"/", bytes].concat()) else { return };
    let path = target.path();
    let (app, is_open, names_host) = (choose(path, &APPS), is_open(path, &OPEN), may_name_host(path));
    for reading in readings(path) {
        assert!(app.is_err() || app == Ok(Some(&owner(&reading))), "{path} read as {reading}");
        assert!(is_open != Ok(true) || is_under(&reading, "/api/v2"), "{path} read as {reading}");
        assert!(names_host || !reading.starts_with("//"), "{path} read as {reading}");
    }
});
