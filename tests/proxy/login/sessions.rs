//! How long a sign-in lasts, and where it counts.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use super::*;

const STATE: &str = "state_dir = 'state'\n---";

async fn restart(rig: &mut Rig) {
    rig.proxy.stop().await;
    rig.proxy.launch(|_| {}).await;
}

async fn sign_out(rig: &Rig, jar: &str) -> Reply {
    post_form(rig, "/.doorstep/sign-out", &[("cookie", jar)], "").await
}

#[tokio::test]
async fn a_sign_in_and_a_sign_out_both_survive_a_crash() {
    let mut rig = guarded(Wire::PLAIN, STATE).await;
    let (kept, ended) = (sign_in(&rig, "alice:wonderland").await, sign_in(&rig, "alice:wonderland").await);
    let reply = sign_out(&rig, &ended).await;
    assert!(reply.status == 303 && reply.get("set-cookie").unwrap().contains("Max-Age=0"), "{reply:?}");
    rig.proxy.signal(Signal::KILL);
    rig.proxy.exit_code().await;
    rig.proxy.launch(|_| {}).await;
    assert_eq!([status_at(&rig, "/", &kept).await, status_at(&rig, "/", &ended).await], [200, 401]);
    assert!(rig.get(reply.get("location").unwrap(), &[]).await.text.contains("You are signed out."));

    let (stored, value) = (rig.proxy.path("state/sessions"), kept.split(['=', ';']).nth(1).unwrap());
    assert!(!fs::read_to_string(&stored).unwrap().contains(value) && stored.metadata().unwrap().mode() & 0o077 == 0);
}

#[tokio::test]
async fn signing_out_cuts_that_sessions_streams_and_no_others() {
    let rig = guarded(Wire::PLAIN, "").await;
    let other = sign_in(&rig, "alice:wonderland").await;
    let mut kept = rig.stream().await;
    assert_eq!(status_of(&ask(&mut kept, upgrade_with(&format!("Cookie: {other}"))).await), 101);
    for jar in [sign_in(&rig, "alice:wonderland").await, log_in(&rig, "alice:wonderland").await] {
        let mut cut = rig.stream().await;
        assert_eq!(status_of(&ask(&mut cut, upgrade_with(&format!("Cookie: {jar}"))).await), 101);
        sign_out(&rig, &jar).await;
        assert_closed_silently(&mut cut).await;
        assert_eq!(status_at(&rig, "/", &jar).await, 401);
    }
    assert_echoes(&mut kept, "still here").await;
}

#[tokio::test]
async fn a_change_of_the_users_line_ends_stored_sessions_for_good() {
    let mut rig = guarded(Wire::PLAIN, STATE).await;
    let (alice, bob) = (sign_in(&rig, "alice:wonderland").await, sign_in(&rig, "bob:builder").await);
    rig.proxy.stop().await;
    rig.proxy.write("users", format!("{}\n{BOB}", BOB.replace("bob", "alice")));
    rig.proxy.launch(|_| {}).await;
    assert_eq!([status_at(&rig, "/", &alice).await, status_at(&rig, "/", &bob).await], [401, 200]);
    write_files(&rig.proxy);
    restart(&mut rig).await;
    assert_eq!([status_at(&rig, "/", &alice).await, status_at(&rig, "/", &bob).await], [401, 200]);
}

#[tokio::test]
async fn sessions_wait_for_a_users_file_that_is_missing_at_start() {
    let mut rig = guarded(Wire::PLAIN, STATE).await;
    let jar = sign_in(&rig, "alice:wonderland").await;
    fs::remove_file(rig.proxy.path("users")).unwrap();
    restart(&mut rig).await;
    assert_eq!(status_at(&rig, "/", &jar).await, 401);
    write_files(&rig.proxy);
    until("the file", async || status_at(&rig, "/", &jar).await == 200).await;
}

#[tokio::test]
async fn requests_and_scripts_write_nothing() {
    let rig = guarded(Wire::PLAIN, STATE).await;
    log_in(&rig, "alice:wonderland").await;
    rig.seen(&[("authorization", BEARER)]).await;
    assert_eq!(fs::read_dir(rig.proxy.path("state")).unwrap().count(), 0);
    let jar = sign_in(&rig, "alice:wonderland").await;
    let content = || fs::read(rig.proxy.path("state/sessions")).unwrap();
    let before = content();
    for _ in 0..50 {
        rig.seen(&[("cookie", &jar)]).await;
    }
    // This returns only after any write that is due.
    sign_out(&rig, "").await;
    assert_eq!(content(), before);
}

#[tokio::test]
async fn without_a_sound_state_the_form_appears_again() {
    let mut stateless = guarded(Wire::PLAIN, "").await;
    let jar = sign_in(&stateless, "alice:wonderland").await;
    restart(&mut stateless).await;
    assert!(stateless.get("/", &[PAGE, ("cookie", &jar)]).await.text.contains("<form"));

    let mut rig = guarded(Wire::PLAIN, STATE).await;
    let damages: [fn(String) -> String; _] = [
        |text| text.replace("\"last_used\":1", "\"last_used\":2"),
        |text| text[..text.len() / 2].into(),
        |_| String::new(),
    ];
    for (count, damage) in (1..).zip(damages) {
        let jar = sign_in(&rig, "alice:wonderland").await;
        rig.proxy.stop().await;
        rig.proxy.write("state/sessions", damage(fs::read_to_string(rig.proxy.path("state/sessions")).unwrap()));
        rig.proxy.launch(|_| {}).await;
        assert_eq!(status_at(&rig, "/", &jar).await, 401);
        rig.proxy.await_logs("it is damaged", count).await;
        assert!(rig.proxy.cli(&["status"]).await.out.contains("it is damaged"));
    }
}

#[tokio::test]
async fn a_sign_out_that_cannot_be_written_takes_the_old_state_with_it() {
    let mut rig = guarded(Wire::PLAIN, STATE).await;
    let jar = sign_in(&rig, "alice:wonderland").await;
    // A folder in the temporary file's place fails the write, as a full disk does.
    fs::create_dir(rig.proxy.path(&format!("state/.doorstep-unfinished-{}", rig.proxy.pid().as_raw_nonzero())))
        .unwrap();
    assert_eq!(sign_out(&rig, &jar).await.status, 303);
    assert!(rig.proxy.cli(&["status"]).await.out.contains("cannot write"));
    let again = sign_in(&rig, "alice:wonderland").await;
    assert_eq!(status_at(&rig, "/", &again).await, 200);
    restart(&mut rig).await;
    assert_eq!(status_at(&rig, "/", &jar).await, 401);
}

#[tokio::test]
async fn systemds_state_directory_is_the_default_and_serves_one_proxy() {
    let (mut first, mut second) = (Rig::prepare(Wire::PLAIN, FILES), Rig::prepare(Wire::PLAIN, FILES));
    let state = first.proxy.path("lib");
    for rig in [&mut first, &mut second] {
        rig.proxy.launch(|command| _ = command.env("STATE_DIRECTORY", &state)).await;
    }
    assert_eq!(first.proxy.status().await["logins"]["state_file"], state.join("sessions").to_str().unwrap());
    assert!(second.proxy.status().await["logins"]["state_problem"].to_string().contains("another doorstep uses it"));
}

#[tokio::test]
async fn a_session_ends_after_its_lifetime_without_use() {
    let rig = guarded(Wire::PLAIN, "auth.session_lifetime = '300ms'").await;
    let jar = sign_in(&rig, "alice:wonderland").await;
    // Looking at this page is no use of the session.
    until("the session's end", async || status_at(&rig, "/.doorstep/", &jar).await == 401).await;
    assert_eq!(status_at(&rig, "/", &jar).await, 401);
}

#[tokio::test]
async fn a_password_that_a_browser_has_kept_undoes_no_sign_out_and_no_sign_in() {
    let (rig, kept) = (guarded(Wire::PLAIN, "").await, basic("alice:wonderland"));
    let get = async |jar: &str, agent| {
        rig.get("/", &[("user-agent", agent), ("authorization", &kept), ("cookie", jar)]).await
    };
    let user = async |jar: &str, agent| {
        assert_eq!(get(jar, agent).await.status, 200);
        rig.app.take_seen().await.get("remote-user").unwrap().to_owned()
    };
    assert_eq!(user("a=1", "Mozilla/5.0").await, "alice");
    let refusal = get(&jar_of(&sign_out(&rig, "").await), "Mozilla/5.0").await;
    assert!(refusal.status == 401 && !refusal.get("www-authenticate").unwrap().contains("Basic"), "{refusal:?}");
    let bob = sign_in(&rig, "bob:builder").await;
    assert_eq!([user(&bob, "Mozilla/5.0").await, user(&bob, "curl/8").await], ["bob", "alice"]);
}

#[tokio::test]
async fn signing_out_ends_the_basic_cookie_of_another_app_too() {
    let address = free_address();
    let app = |name| format!("[apps.{name}]\nupstream = 'echo'\npublic_url = 'https://{HOST}/{name}'\n");
    let defaults = format!("allow = '{NODE}'\n[defaults]\nlisten = '{address}'\n{FILES}\n");
    let mut proxy = Proxy::prepare(&format!("{defaults}{}{}", app("a"), app("b")));
    write_files(&proxy);
    proxy.launch(|_| {}).await;
    let send = async |line: &str, fields: &str| {
        let request = format!("{line} HTTP/1.1\r\nHost: {HOST}\r\nOrigin: https://{HOST}\r\n{fields}\r\n\r\n");
        ask(&mut connect(NODE, address).await, request).await
    };
    let head = send("GET /b", &format!("Authorization: {}", basic("alice:wonderland"))).await;
    let cookie = format!("Cookie: {}", head[head.find("__Host-").unwrap()..].split(';').next().unwrap());
    assert_eq!(status_of(&send("GET /b", &cookie).await), 200);
    assert_eq!(status_of(&send("POST /a/.doorstep/sign-out", &cookie).await), 303);
    assert_eq!(status_of(&send("GET /b", &cookie).await), 401);
}
