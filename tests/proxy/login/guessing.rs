use std::time::{Duration, Instant};

use super::*;

fn guess(credentials: &str) -> String {
    GET.replace("\r\n\r\n", &format!("\r\nAuthorization: {}\r\n\r\n", basic(credentials)))
}

#[tokio::test]
async fn known_and_unknown_names_share_one_delay_and_one_limit() {
    let rig = guarded(Wire::PLAIN, "").await;
    let jar = sign_in(&rig, "alice:wonderland").await;
    let device =
        jar_of(&post_form(&rig, "/.doorstep/sign-in", &[("cookie", &jar)], "username=bob&password=builder").await);
    post_form(&rig, "/.doorstep/sign-out", &[("cookie", &device)], "").await;
    let statuses = async |name| {
        let mut statuses = Vec::new();
        for number in 0..11 {
            let started = Instant::now();
            statuses.push(status_of(&rig.ask(guess(&format!("{name}:{number}"))).await));
            assert!(started.elapsed() >= Duration::from_secs(1), "{name}");
        }
        statuses
    };
    let (known, unknown) = tokio::join!(statuses("alice"), statuses("eve"));
    assert_eq!((&known[..], known == unknown), (&[&[401; 10][..], &[429]].concat()[..], true));

    let (path, form) = ("/.doorstep/sign-in", "username=alice&password=wonderland");
    assert_eq!(post_form(&rig, path, &[("cookie", &device)], form).await.status, 303);
    let newcomer = post_form(&rig, path, &[], form).await;
    assert!(newcomer.status == 429 && newcomer.text.contains("Too many wrong passwords"), "{newcomer:?}");
    sign_in(&rig, "bob:builder").await;
}

#[tokio::test]
async fn guesses_at_other_names_keep_nobody_out() {
    let rig = guarded(Wire::PLAIN, "max_connections = 200\n---").await;
    // They are more than may wait at once.
    let mut flood = tokio::task::JoinSet::new();
    for number in 0..150 {
        let mut stream = rig.stream().await;
        flood.spawn(async move { status_of(&ask(&mut stream, guess(&format!("name{number}:password"))).await) });
    }
    assert_eq!(flood.join_next().await.unwrap().unwrap(), 401);
    sign_in(&rig, "alice:wonderland").await;
    log_in(&rig, "bob:builder").await;
    assert!(flood.join_all().await.iter().all(|&status| status == 401));
}

#[tokio::test]
async fn a_program_that_repeats_an_old_password_does_not_use_up_the_limit() {
    let rig = guarded(Wire::PLAIN, "").await;
    let mut repeats = tokio::task::JoinSet::new();
    for _ in 0..20 {
        let mut stream = rig.stream().await;
        repeats.spawn(async move { status_of(&ask(&mut stream, guess("alice:old")).await) });
    }
    assert_eq!(repeats.join_all().await, [401; 20]);
    sign_in(&rig, "alice:wonderland").await;
}

#[tokio::test]
async fn a_flood_from_the_same_address_leaves_the_logged_in_alone() {
    let rig = guarded(Wire::PLAIN, "max_connections = 40\n---").await;
    let cookie = log_in(&rig, "alice:wonderland").await;
    // Each guess would wait for a long time, and there are more of them than the proxy has connections.
    let mut flood = tokio::task::JoinSet::new();
    for number in 0..60 {
        let mut stream = rig.stream().await;
        flood.spawn(async move { ask(&mut stream, guess(&format!("alice:{number}"))).await });
    }
    while flood.len() > 10 {
        let refusal = flood.join_next().await.unwrap().unwrap();
        assert!(status_of(&refusal) != 429 || refusal.contains("retry-after: "), "{refusal}");
    }
    assert!(rig.proxy.count("/requests_refused/too_many_guesses").await > 0);
    for field in [("cookie", &*cookie), ("authorization", BEARER), ("authorization", &basic("alice:wonderland"))] {
        assert_eq!(rig.get("/", &[field]).await.status, 200);
    }
    let elsewhere = [("authorization", &*basic("bob:builder")), ("x-forwarded-for", "203.0.113.7")];
    assert_eq!(rig.get("/", &elsewhere).await.status, 200);
}

#[tokio::test]
async fn the_browsers_of_an_earlier_password_share_one_limit() {
    let rig = guarded(Wire::PLAIN, "").await;
    let (first, second) = (sign_in(&rig, "alice:wonderland").await, sign_in(&rig, "alice:wonderland").await);
    rig.proxy.write("users", BOB.replace("bob", "alice"));
    assert_eq!(rig.proxy.cli(&["reload"]).await.code, 0);
    let current = sign_in(&rig, "alice:builder").await;
    let post = async |jar: &str, password: &str| {
        let form = format!("username=alice&password={password}");
        post_form(&rig, "/.doorstep/sign-in", &[("cookie", jar)], &form).await.status
    };
    for number in 0..10 {
        let password = format!("guess{number}");
        assert_eq!(tokio::join!(post(&first, &password), post("a=1", &password)), (401, 401));
    }
    assert_eq!([post(&second, "builder").await, post(&current, "builder").await], [429, 303]);
}
