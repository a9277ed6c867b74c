//! Who may enter which app, and with what.

use super::*;

/// `web` is at /a. Each other app is its name, its URL and its keys.
async fn with_siblings(own: &str, others: &[(&str, &str, &str)]) -> Rig {
    let mut rig = Rig::prepare(Wire::PLAIN, &format!("{FILES}\npublic_url = 'https://{HOST}/a'\n{own}"));
    let table = |(name, url, keys): &(&str, &str, &str)| {
        format!("[apps.{name}]\nlisten = '{}'\nupstream = 'echo'\npublic_url = 'https://{url}'\n{keys}\n", rig.address)
    };
    rig.proxy.write("doorstep.toml", rig.proxy.settings() + &others.iter().map(table).collect::<String>());
    write_files(&rig.proxy);
    rig.proxy.write("others", ALICE);
    rig.proxy.launch(|_| {}).await;
    rig
}

#[tokio::test]
async fn one_sign_in_covers_the_apps_with_that_host_and_file_that_the_user_may_enter() {
    let only_bob = format!("{FILES}\nauth.users = ['bob']");
    let others = [
        ("b", "app.example.org/b", FILES),
        ("c", "app.example.org/c", &only_bob),
        ("d", "app.example.org/d", "auth.users_file = 'others'"),
        ("e", "other.example.org", FILES),
    ];
    let rig = with_siblings("auth.users = ['alice']", &others).await;
    let jar = sign_in_at(&rig, "/a", "alice:wonderland").await;
    for (path, status) in [("/a", 200), ("/b", 200), ("/c", 403), ("/d", 401)] {
        assert_eq!(status_at(&rig, path, &jar).await, status, "{path}");
    }
    assert_eq!(rig.get("/", &[("host", "other.example.org"), ("cookie", &jar)]).await.status, 401);
    assert!(rig.get("/c", &[PAGE, ("cookie", &jar)]).await.text.contains("The user alice may not use this site."));

    let refused = post_form(&rig, "/a/.doorstep/sign-in", &[], "username=bob&password=builder").await;
    assert_eq!((refused.status, refused.get("set-cookie")), (403, None));
    for _ in 0..2 {
        rig.get("/a", &[("authorization", &basic("bob:builder"))]).await.is_refusal(403, "user_not_allowed");
    }
    assert_eq!(rig.get("/c", &[("authorization", BEARER)]).await.status, 200);

    let mut stream = rig.stream().await;
    assert_eq!(status_of(&ask(&mut stream, upgrade_with(&format!("Cookie: {jar}")).replacen('/', "/a", 1)).await), 101);
    rig.proxy.change("['alice']", "[]").await;
    assert_closed_silently(&mut stream).await;
    assert_eq!([status_at(&rig, "/a", &jar).await, status_at(&rig, "/b", &jar).await], [403, 200]);
}

#[tokio::test]
async fn a_token_in_its_own_header_leaves_authorization_to_the_app() {
    let rig = guarded(Wire::PLAIN, "").await;
    let (token, own) = (&BEARER["Bearer ".len()..], basic("alice:the app's password"));
    let seen = rig.seen(&[("doorstep-token", token), ("authorization", &own)]).await;
    seen.has(&[("remote-user", "backup"), ("authorization", &own)]);
    seen.lacks(&["doorstep-token"]);
    rig.get("/", &[("doorstep-token", "other"), ("authorization", BEARER)]).await.is_refusal(401, "wrong_token");
}

#[tokio::test]
async fn pass_password_hands_on_only_the_logged_in_users_own() {
    let rig =
        with_siblings("auth.pass_password = true\nauth.open_paths = '/a/hook'", &[("b", "app.example.org/b", FILES)])
            .await;
    let alice = [("authorization", &*basic("alice:wonderland"))];
    rig.get("/a", &alice).await;
    rig.app.take_seen().await.has(&alice);
    rig.get("/a/hook", &alice).await;
    rig.app.take_seen().await.lacks(&["authorization"]);
    let echoed = rig.get("/b", &alice).await;
    assert!(echoed.status == 200 && !echoed.text.contains(alice[0].1), "{echoed:?}");
}

#[tokio::test]
async fn the_hashes_of_a_traefik_secret_work() {
    let mut rig = Rig::prepare(Wire::PLAIN, &format!("auth.users_file = 'users'\n{SITE}"));
    // From `htpasswd -nb` and `htpasswd -nbs`, which end each with an empty line.
    rig.proxy.write("users", "ann:$apr1$LBDob6f7$aZkbvkMLKeaCrtjNwsf451\n\nben:{SHA}qIdUvQljdKOy47YQOU07Aqf6KUw=\n\n");
    rig.proxy.launch(|_| {}).await;
    for credentials in ["ann:a long pässword", "ben:a long pässword"] {
        log_in(&rig, credentials).await;
        sign_in(&rig, credentials).await;
    }
    let wrong = async |credentials| rig.get("/", &[("authorization", &basic(credentials))]).await.status;
    assert_eq!(tokio::join!(wrong("ann:a long password"), wrong("ben:")), (401, 401));
}

#[tokio::test]
async fn status_shows_each_last_visit_and_ten_apps_on_one_screen() {
    let names = Vec::from_iter((1..10).map(|number| (format!("app{number}"), format!("app{number}.example.org"))));
    let rig = with_siblings("", &Vec::from_iter(names.iter().map(|(name, url)| (&**name, &**url, FILES)))).await;
    sign_in_at(&rig, "/a", "alice:wonderland").await;
    rig.get("/a", &[("authorization", BEARER)]).await;
    let logins = &rig.proxy.status().await["logins"];
    let visits = |kind: &str| &logins[kind][rig.proxy.path(kind).to_str().unwrap()];
    assert!(visits("users")[0]["last_visit"].is_u64() && visits("users")[1]["last_visit"].is_null(), "{logins}");
    assert!(visits("tokens")[0]["last_visit"].is_u64(), "{logins}");
    let page = rig.proxy.cli(&["status"]).await.out;
    assert!(page.lines().count() <= 23 && page.lines().all(|line| line.chars().count() <= 80), "{page}");
    assert!(["app9", "alice ", "bob no visit yet", "backup "].iter().all(|part| page.contains(part)), "{page}");
}

#[tokio::test]
async fn a_file_that_many_apps_share_is_held_once() {
    let memory = async |count: usize| {
        let names =
            Vec::from_iter((0..count).map(|number| (format!("app{number}"), format!("app{number}.example.org"))));
        let rig = with_siblings("", &Vec::from_iter(names.iter().map(|(name, url)| (&**name, &**url, FILES)))).await;
        let before = rig.proxy.figure("RssAnon");
        rig.proxy.write("users", (0..2000).map(|number| format!("u{number}{}\n", &BOB[3..])).collect::<String>());
        rig.proxy.await_log("now has 2000 users").await;
        rig.get("/a", &[]).await;
        rig.proxy.figure("RssAnon").saturating_sub(before)
    };
    let (one, many) = tokio::join!(memory(0), memory(100));
    assert!(is_emulated() || many < one + 4096, "{one} KiB for one app, {many} for 101");
}
