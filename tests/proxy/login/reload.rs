//! A reload that adds or removes a login.

use super::*;

fn admin(listen: std::net::SocketAddr, upstream: std::net::SocketAddr) -> String {
    format!(
        "[apps.admin]\nlisten = '{listen}'\nupstream = '{upstream}'\npublic_url = 'https://{HOST}/admin'\n{FILES}\n"
    )
}

#[tokio::test]
async fn a_new_guarded_path_ends_the_anonymous_streams_under_it_and_no_others() {
    for is_same_listener in [true, false] {
        let (rig, other) = (start(Wire::PLAIN, SITE).await, App::start(false));
        let mut under = [upgrade_at(rig.address, "/admin/a").await.1, upgrade_at(rig.address, "/x/../ADMIN").await.1];
        let mut beside = upgrade_at(rig.address, "/administrator").await.1;
        let added = match is_same_listener {
            true => admin(rig.address, other.raw.address) + "[apps.web]",
            false => admin(free_address(), rig.app.raw.address) + "[apps.web]\nauth.open_upgrades = '/'",
        };
        rig.proxy.change("[apps.web]", &added).await;
        for stream in &mut under {
            assert_closed_silently(stream).await;
        }
        assert_echoes(&mut beside, "still here").await;
    }
}

#[tokio::test]
async fn closing_an_open_path_ends_only_what_came_through_it() {
    let rig = guarded(Wire::PLAIN, "auth.open_upgrades = ['/a', '/b']").await;
    let (mut closed, mut open) = (upgrade_at(rig.address, "/a").await.1, upgrade_at(rig.address, "/b").await.1);
    let mut logged_in = rig.stream().await;
    assert_eq!(status_of(&ask(&mut logged_in, upgrade_with(&format!("Authorization: {BEARER}"))).await), 101);
    rig.proxy.change("'/a', ", "").await;
    assert_closed_silently(&mut closed).await;
    assert_echoes(&mut open, "still here").await;
    assert_echoes(&mut logged_in, "still here").await;
}

#[tokio::test]
async fn a_request_that_waits_for_the_service_meets_the_new_settings() {
    let service = App::start(false);
    let rig = start(Wire::PLAIN, &format!("{SITE}\nauth.forward = 'http://{}/hold'", service.raw.address)).await;
    let (reply, ()) = tokio::join!(rig.get("/", &[]), async {
        service.await_open(1).await;
        rig.proxy.change("/hold", "/status/401").await;
        service.release();
    });
    assert_eq!((reply.status, rig.app.begun()), (401, 0));
}

#[tokio::test]
async fn a_reload_says_what_has_lost_its_login() {
    let rig = guarded(Wire::PLAIN, "").await;
    let said = async |from: &str, to: &str| rig.proxy.try_change(from, to).await.out;
    let guarded_path = admin(rig.address, rig.app.raw.address);
    assert!(!said("[apps.web]", &format!("{guarded_path}[apps.web]")).await.contains("warning"));
    let opened =
        said(SITE.trim_end_matches('\''), "auth.open_paths = '/x'\npublic_url = 'https://app.example.org").await;
    assert!(opened.contains("`admin` no longer asks for a login for requests under /x"), "{opened}");
    said("auth.open_paths = '/x'\n", "").await;
    let removed = said(&format!("{FILES}\n{SITE}"), SITE).await;
    assert!(removed.contains("warning: `web` no longer asks for a login"), "{removed}");
    let moved = said("org/admin", "org/adm").await;
    assert!(moved.contains("app.example.org/admin moves from `admin` to `web`, which asks for no login"), "{moved}");
    let gone = said(&guarded_path.replace("org/admin", "org/adm"), "").await;
    assert!(gone.contains("app.example.org/adm moves from `admin` to `web`"), "{gone}");
    rig.proxy.await_log("`web` no longer asks for a login").await;
}

#[tokio::test]
async fn a_reload_says_what_opens_under_another_host_name_or_until_traefik_asks() {
    let rig = start(Wire::PLAIN, SITE).await;
    let guarded = admin(rig.address, rig.app.raw.address).replace(HOST, "admin.example.org");
    rig.proxy.change("[apps.web]", &format!("{guarded}[apps.web]")).await;
    let moved = rig.proxy.try_change(FILES, "login = 'traefik'").await.out;
    assert!(moved.contains("`admin` no longer asks for a login, so anyone can reach it unless"), "{moved}");
    let removed = rig.proxy.try_change(&guarded.replace(FILES, "login = 'traefik'"), "").await.out;
    assert!(removed.contains("`web` asks for no login, and now reaches /admin"), "{removed}");
}
