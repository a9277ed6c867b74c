//! The form, and who gets it.

use super::*;

const FORM: &str = "username=alice&password=wonderland";

fn next_of(reply: &Reply) -> &str {
    reply.text.split_once(r#"name="next" value=""#).unwrap().1.split('"').next().unwrap()
}

on_wires!([http1, http2_tls]: a_browser_signs_in_and_returns_to_its_page);

async fn a_browser_signs_in_and_returns_to_its_page(wire: Wire) {
    let rig = guarded(wire, "").await;
    let form = rig.get("/a/b?c=1&d=2", &[PAGE]).await;
    assert_eq!((form.status, next_of(&form)), (401, "/a/b?c=1&amp;d=2"));
    assert!(form.text.contains(r#"action="/.doorstep/sign-in""#) && form.text.contains("to app.example.org"));
    assert_eq!(form.get("www-authenticate"), Some(r#"Cookie realm="doorstep web""#));

    let done =
        post_form(&rig, "/.doorstep/sign-in", &[], "username=alice+&password=wonderland&next=%2Fa%2Fb%3Fc%3D1").await;
    assert_eq!((done.status, done.get("location"), rig.app.begun()), (303, Some("/a/b?c=1"), 0));
    let line = done.get("set-cookie").unwrap();
    assert!(
        line.starts_with("__Host-")
            && line.contains("; Path=/; HttpOnly; SameSite=Lax; ")
            && line.ends_with("; Secure")
    );
    let seen = rig.seen(&[("cookie", &format!("own=1; {}", jar_of(&done))), ("authorization", "Bearer own")]).await;
    seen.has(&[("remote-user", "alice"), ("cookie", "own=1"), ("authorization", "Bearer own")]);
    let account = rig.get("/.doorstep/", &[("cookie", &jar_of(&done))]).await;
    assert!(
        account.text.contains("<strong>alice</strong>") && account.text.contains(r#"action="/.doorstep/sign-out""#)
    );
}

#[tokio::test]
async fn only_a_program_gets_the_basic_challenge() {
    let rig = guarded(Wire::PLAIN, "").await;
    let (browser, mode) = (("user-agent", "Mozilla/5.0"), |mode| ("sec-fetch-mode", mode));
    let cases: [(Fields, _); _] = [
        (&[PAGE, mode("navigate")], "form"),
        (&[PAGE, mode("cors")], "quiet"),
        (&[mode("cors"), ("authorization", "Bearer own")], "quiet"),
        (&[browser, ("referer", "http://app.example.org/")], "quiet"),
        (&[("accept", "*/*")], "basic"),
        (&[browser], "basic"),
        (&[PAGE, ("user-agent", "Java/21")], "basic"),
        (&[mode("no-cors"), ("user-agent", "Mozilla/5.0 (X11) Gecko/20100101 Thunderbird/140.0")], "basic"),
    ];
    for (fields, expected) in cases {
        let reply = rig.get("/", fields).await;
        let has_basic =
            reply.headers.get_all("www-authenticate").iter().any(|line| line.as_bytes().starts_with(b"Basic"));
        let found = if has_basic {
            "basic"
        } else if reply.text.contains("<form") {
            "form"
        } else {
            "quiet"
        };
        assert_eq!((reply.status, found), (401, expected), "{fields:?}");
    }
    let socket = rig.ask(upgrade_with("Origin: https://app.example.org")).await;
    assert!(status_of(&socket) == 401 && !socket.contains("Basic"), "{socket}");
}

#[tokio::test]
async fn the_page_loads_nothing_and_keeps_text_as_text() {
    let rig = guarded(Wire::PLAIN, "").await;
    let hostile = "%22%3E%3Cscript%3E%27";
    let reply =
        post_form(&rig, "/.doorstep/sign-in", &[], &format!("username={hostile}&password=x&next=/{hostile}")).await;
    assert!(reply.status == 401 && reply.text.contains(r#"role="alert">The name or the password is wrong."#));
    assert_eq!(reply.text.matches("&quot;&gt;&lt;script&gt;&#39;").count(), 2, "{}", reply.text);
    assert!(
        ["<script", "<link", "src=", "url("].iter().all(|part| !reply.text.contains(part)) && reply.text.len() < 4096
    );
    let policy = reply.get("content-security-policy").unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{policy}");
    assert_eq!(
        (reply.get("cross-origin-opener-policy"), reply.get("cache-control")),
        (Some("same-origin"), Some("no-store"))
    );
    for next in ["https://evil.example", "//evil.example", "/%5Cevil.example", "/%09/evil.example"] {
        assert_eq!(
            post_form(&rig, "/.doorstep/sign-in", &[], &format!("{FORM}&next={next}")).await.get("location"),
            Some("/")
        );
    }
}

#[tokio::test]
async fn only_the_sites_own_pages_may_post() {
    let rig = guarded(Wire::PLAIN, "allow_origins = 'https://friend.example.org'").await;
    let jar = sign_in(&rig, "alice:wonderland").await;
    for origin in [Some("https://other.example.org"), Some("https://friend.example.org"), Some("null"), None] {
        let fields = Vec::from_iter(origin.map(|origin| ("origin", origin)).into_iter().chain([("cookie", &*jar)]));
        for page in ["sign-in", "sign-out"] {
            let reply =
                rig.client().await.fetch(&format!("POST /.doorstep/{page}"), &fields, Body::text(FORM)).await.unwrap();
            assert_eq!((reply.status, reply.get("set-cookie")), (403, None), "{origin:?}");
        }
    }
    assert_eq!([status_at(&rig, "/.doorstep/sign-out", &jar).await, status_at(&rig, "/", &jar).await], [200, 200]);
}

#[tokio::test]
async fn a_form_that_is_too_large_slow_or_incomplete_is_refused() {
    let rig = guarded(Wire::PLAIN, "header_timeout = '500ms'").await;
    let long = format!("{FORM}&x={}", "a".repeat(17_000));
    for form in ["username=alice", &long] {
        assert_eq!(post_form(&rig, "/.doorstep/sign-in", &[], form).await.status, 400);
    }
    for text in [long, FORM.into()] {
        let (feed, body) = Body::fed();
        feed.data(text);
        assert_eq!(rig.client().await.fetch("POST /.doorstep/sign-in", &[ORIGIN], body).await.unwrap().status, 400);
    }
}

#[tokio::test]
async fn the_pages_belong_to_apps_with_users_and_never_reach_those() {
    let rig = guarded(Wire::PLAIN, "auth.open_paths = '/.doorstep'").await;
    let jar = sign_in(&rig, "alice:wonderland").await;
    for (path, status) in
        [("/.doorstep/x", 404), ("/%2edoorstep/", 400), ("/a/../.doorstep/", 400), ("/.DOORSTEP/", 400)]
    {
        assert_eq!(status_at(&rig, path, &jar).await, status, "{path}");
    }
    assert_eq!((rig.app.begun(), status_at(&rig, "/a/.doorstep/", &jar).await), (0, 200));
    let without = start(Wire::PLAIN, "auth.tokens_file = 'tokens'").await;
    assert_eq!(without.get("/.doorstep/", &[("authorization", BEARER)]).await.status, 200);
    assert_eq!(without.app.take_seen().await.target, "/.doorstep/");
}

#[tokio::test]
async fn the_pages_are_under_the_public_path_whoever_strips_it() {
    let at_path = "public_url = 'https://app.example.org/a'";
    for (keys, arrives_under) in
        [(at_path, "/a"), (&format!("{at_path}\nstrip_prefix = true"), "/a"), (at_path, ""), (SITE, "")]
    {
        let rig = start(Wire::PLAIN, &format!("{FILES}\n{keys}")).await;
        let prefix = [("x-forwarded-prefix", "/a")];
        let form = rig.get(&format!("{arrives_under}/x"), &[PAGE, prefix[0]]).await;
        assert!(next_of(&form) == "/a/x" && form.text.contains(r#"action="/a/.doorstep/sign-in""#), "{keys}: {form:?}");
        let done = post_form(&rig, &format!("{arrives_under}/.doorstep/sign-in"), &prefix, FORM).await;
        assert_eq!(done.get("location"), Some("/a/"), "{keys}");
    }
}

#[tokio::test]
async fn a_narrowed_app_leaves_the_pages_of_its_public_path_to_another() {
    let other = format!("[apps.other]\nlisten = '{}'\nupstream = 'echo'\n{SITE}\n{FILES}", free_address());
    for (top, folder) in [("", "/.doorstep"), (&*other, "/ui/.doorstep")] {
        let rig = guarded(Wire::PLAIN, &format!("allow = '127.0.0.1'\n{top}\n---\ncluster.path_prefix = '/ui'")).await;
        assert!(rig.get("/ui/a", &[PAGE]).await.text.contains(&format!(r#"action="{folder}/sign-in""#)), "{folder}");
        assert_eq!(post_form(&rig, &format!("{folder}/sign-in"), &[], FORM).await.get("location"), Some("/ui/"));
    }
}
