use http_body_util::BodyExt;

use super::commands::add_user;
use super::*;

async fn tunnel(rig: &Rig, field: &str) -> Box<dyn Io> {
    let mut stream = rig.stream().await;
    assert_eq!(status_of(&ask(&mut stream, upgrade_with(field)).await), 101);
    stream
}

async fn status_with(rig: &Rig, name: &str, value: &str) -> u16 {
    rig.get("/", &[(name, value)]).await.status
}

/// A reload reads the files at once.
async fn reload(rig: &Rig) {
    let output = rig.proxy.cli(&["reload"]).await;
    assert_eq!(output.code, 0, "{output:?}");
}

#[tokio::test]
async fn a_change_of_the_files_ends_sessions_tunnels_and_downloads_by_itself() {
    let rig = guarded(Wire::PLAIN, "").await;
    let (alice, bob) = (log_in(&rig, "alice:wonderland").await, log_in(&rig, "bob:builder").await);
    let mut kept = tunnel(&rig, &format!("Cookie: {bob}")).await;
    let ended =
        [tunnel(&rig, &format!("Cookie: {alice}")).await, tunnel(&rig, &format!("Authorization: {BEARER}")).await];
    let mut client = rig.client().await;
    let download = client.send("GET /bytes/1000000000/1", &[("cookie", &alice)], Body::none()).await.unwrap();

    assert_eq!(add_user(&rig.proxy, "alice", "a new one").code, 0);
    assert_eq!(rig.proxy.cli(&["token", "remove", "backup"]).await.code, 0);
    for mut stream in ended {
        assert_closed_silently(&mut stream).await;
    }
    assert!(within("the cut", download.into_body().collect()).await.is_err());
    assert_echoes(&mut kept, "still here").await;
    assert_eq!(status_with(&rig, "cookie", &bob).await, 200);
    assert_eq!(status_with(&rig, "cookie", &alice).await, 401);
    assert_eq!(status_with(&rig, "authorization", BEARER).await, 401);
    assert_eq!(status_with(&rig, "authorization", &basic("alice:a new one")).await, 200);
    assert_eq!(status_with(&rig, "authorization", &basic("alice:wonderland")).await, 401);
}

#[tokio::test]
async fn a_removal_cuts_one_stream_and_is_not_undone_by_the_old_line() {
    let rig = guarded(Wire::named("http2"), "").await;
    let (alice, bob) = (log_in(&rig, "alice:wonderland").await, log_in(&rig, "bob:builder").await);
    let mut client = rig.client().await;
    let events = client.send("GET /events", &[("cookie", &alice)], Body::none()).await.unwrap();
    rig.proxy.write("users", BOB);
    reload(&rig).await;
    assert!(within("the cut", events.into_body().collect()).await.is_err());
    write_files(&rig.proxy);
    reload(&rig).await;
    assert_eq!(client.get("/", &[("cookie", &bob)]).await.status, 200);
    assert_eq!(client.get("/", &[("cookie", &alice)]).await.status, 401);
}

#[tokio::test]
async fn a_connection_outlives_the_user_of_an_earlier_request() {
    let rig = guarded(Wire::PLAIN, "").await;
    let mut client = rig.client().await;
    assert_eq!(client.get("/", &[("authorization", &basic("alice:wonderland"))]).await.status, 200);
    // `htpasswd -D` leaves an empty file after the last user.
    rig.proxy.write("users", "");
    reload(&rig).await;
    assert_eq!(client.get("/", &[("authorization", BEARER)]).await.status, 200);
    assert_eq!(client.get("/", &[("authorization", &basic("alice:wonderland"))]).await.status, 401);
}

#[tokio::test]
async fn a_missing_file_admits_nobody_at_start_and_changes_nothing_later() {
    let rig = Rig::start(Wire::PLAIN, FILES).await;
    let problem = async || rig.proxy.status().await["apps"][0]["auth"]["users_file"]["problem"].to_string();
    assert!(problem().await.contains("doorstep user add"));
    assert_eq!(status_with(&rig, "authorization", BEARER).await, 401);
    write_files(&rig.proxy);
    reload(&rig).await;
    let cookie = log_in(&rig, "alice:wonderland").await;
    assert_eq!(problem().await, "null");

    rig.proxy.try_change("'users'", "'misspelt'").await.fails(1, &["misspelt"]);
    rig.proxy.change("'misspelt'", "'users'").await;
    std::fs::remove_file(rig.proxy.path("users")).unwrap();
    reload(&rig).await;
    assert!(problem().await.contains("cannot read"));
    assert_eq!(status_with(&rig, "cookie", &cookie).await, 200);
}

#[tokio::test]
async fn a_bad_line_does_not_hold_up_a_removal() {
    let rig = guarded(Wire::PLAIN, "").await;
    let (alice, bob) = (log_in(&rig, "alice:wonderland").await, log_in(&rig, "bob:builder").await);
    rig.proxy.write("users", format!("{BOB}\ncarol:$1$salt$0123456789012345678901\n"));
    rig.proxy.write("tokens", "<html>");
    rig.proxy.await_log("that line admits nobody").await;
    rig.proxy.await_log("the last token stays").await;
    assert_eq!(status_with(&rig, "cookie", &alice).await, 401);
    assert_eq!(status_with(&rig, "cookie", &bob).await, 200);
    assert_eq!(status_with(&rig, "authorization", BEARER).await, 200);
}

#[tokio::test]
async fn switching_a_login_on_ends_the_anonymous_tunnels() {
    let rig = start(Wire::PLAIN, "").await;
    let mut anonymous = upgrade(rig.stream().await).await;
    rig.proxy.change("[apps.web]", &format!("[apps.web]\n{FILES}")).await;
    assert_closed_silently(&mut anonymous).await;
    let mut logged_in = tunnel(&rig, &format!("Authorization: {BEARER}")).await;
    reload(&rig).await;
    assert_echoes(&mut logged_in, "still here").await;
}

#[tokio::test]
async fn a_latin_1_name_is_one_bad_line() {
    let rig = guarded(Wire::PLAIN, "").await;
    let (alice, bob) = (log_in(&rig, "alice:wonderland").await, log_in(&rig, "bob:builder").await);
    let latin_1 = [b"j\xF6rg", &BOB.as_bytes()[3..], b"\r\n"].concat();
    rig.proxy.write("users", [format!("{ALICE}\r\n").as_bytes(), &latin_1, BOB.as_bytes()].concat());
    rig.proxy.await_log("users:2: the name on this line is not UTF-8").await;
    assert_eq!(rig.proxy.cli(&["user", "remove", "alice"]).await.code, 0);
    // The removal cuts a request that is under way.
    let reply = async || rig.client().await.fetch("GET /", &[("cookie", &alice)], Body::none()).await;
    until("the removal", async || reply().await.is_ok_and(|reply| reply.status == 401)).await;
    assert_eq!(status_with(&rig, "cookie", &bob).await, 200);
    assert_eq!(status_with(&rig, "authorization", &basic("j\u{FFFD}rg:builder")).await, 401);
    assert_eq!(std::fs::read(rig.proxy.path("users")).unwrap(), [&latin_1, BOB.as_bytes(), b"\n"].concat());
}
