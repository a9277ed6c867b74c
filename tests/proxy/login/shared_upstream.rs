//! Apps that lead to one program through different logins.

use std::net::SocketAddr;

use super::*;

/// Each app is its upstream, its path or its host and path, and its other keys, and has a listener of its own.
async fn serve<const N: usize>(apps: [(&str, &str, &str); N]) -> (Proxy, [SocketAddr; N]) {
    let listeners = apps.map(|_| free_address());
    let mut settings = "allow = '127.0.0.1'\n".to_owned();
    for (number, ((upstream, path, keys), listen)) in apps.into_iter().zip(listeners).enumerate() {
        settings += &format!("[apps.app{number}]\nlisten = '{listen}'\nupstream = '{upstream}'\n");
        let host = if path.is_empty() || path.starts_with('/') { HOST } else { "" };
        settings += &format!("public_url = 'https://{host}{path}'\n{keys}\n");
    }
    let mut proxy = Proxy::prepare(&settings);
    write_files(&proxy);
    proxy.launch(|_| {}).await;
    (proxy, listeners)
}

async fn get(address: SocketAddr, path: &str, fields: Fields<'_>) -> Reply {
    Client::over(connect(NODE, address).await, false).await.unwrap().get(path, fields).await
}

#[tokio::test]
async fn an_unguarded_app_is_held_to_its_prefix_like_an_open_path() {
    let app = App::start(false);
    let (upstream, port) = (app.raw.address.to_string(), app.raw.address.port());
    let hook = "login = 'none'\ncluster.path_prefix = '/hook'\nauth.open_upgrades = '/hook/live'";
    for (other, guard) in [
        (format!("localhost:{port}"), FILES),
        (format!("h2c://[::1]:{port}"), "cluster.middleware = 'login'"),
        (format!("http://127.0.0.2:{port}"), "login = 'traefik'"),
    ] {
        let (proxy, [_, open]) = serve([(&other, "", guard), (&upstream, "", hook)]).await;
        let check = proxy.cli(&["check", "--strict"]).await;
        assert!(check.code == 0 && check.out.contains("`app0` guards its upstream"), "{check:?}");
        assert_eq!(proxy.cli(&["explain", "--app", "app1", "--peer", "127.0.0.1"]).await.code, 0);
        get(open, "/admin", &[]).await.is_refusal(404, "guarded_path");
        get(open, "/hook/%2e%2e/admin", &[]).await.is_refusal(400, "ambiguous_path");
        assert_eq!([upgrade_at(open, "/hook").await.0, upgrade_at(open, "/hook/live").await.0], [401, 101]);
        let mut client = Client::over(connect(NODE, open).await, false).await.unwrap();
        let fields = [("x-http-method-override", "DELETE"), ("x-forwarded-prefix", "/hook")];
        assert_eq!(client.fetch("POST /hook", &fields, Body::text("a")).await.unwrap().status, 200);
        let seen = app.take_seen().await;
        seen.lacks(&fields.map(|(name, _)| name));
        seen.has(&[("connection", "close")]);
    }
}

#[tokio::test]
async fn a_unix_socket_is_the_same_upstream_through_a_link() {
    let (app, folder) = (App::start(false), tempfile::tempdir().unwrap());
    app.serve_unix(&folder.path().join("app.sock"));
    std::os::unix::fs::symlink(".", folder.path().join("link")).unwrap();
    let [direct, linked] =
        ["app.sock", "link//./app.sock"].map(|name| format!("unix:{}/{name}", folder.path().display()));
    let (_proxy, [_, open]) = serve([(&direct, "", FILES), (&linked, "/hook", "")]).await;
    assert_eq!([get(open, "/hook", &[]).await.status, get(open, "/admin", &[]).await.status], [200, 404]);
}

#[tokio::test]
async fn no_app_reaches_the_paths_that_another_login_guards() {
    let app = App::start(false);
    let upstream = &*app.raw.address.to_string();
    let token = [("authorization", BEARER)];
    for keys in ["", "auth.tokens_file = 'tokens'"] {
        let apps = [(upstream, "", keys), (upstream, "/admin", FILES), (upstream, "/z", "strip_prefix = true")];
        let (_proxy, [root, admin, stripped]) = serve(apps).await;
        assert_eq!([get(root, "/a", &token).await.status, get(admin, "/admin", &token).await.status], [200, 200]);
        for (listener, prefix) in [(root, ""), (stripped, "/z")] {
            get(listener, &format!("{prefix}/admin/a"), &token).await.is_refusal(404, "guarded_path");
            for path in ["/ADMIN", "/%61dmin", "//x/admin"] {
                get(listener, &format!("{prefix}{path}"), &token).await.is_refusal(400, "ambiguous_path");
            }
        }
    }
}

#[tokio::test]
async fn apps_with_the_same_guard_are_not_confined() {
    let app = App::start(false);
    let upstream = &*app.raw.address.to_string();
    for keys in ["", "cluster.middleware = 'compress'"] {
        let (_proxy, [one, _]) = serve([(upstream, "/a", keys), (upstream, "/b", keys)]).await;
        assert_eq!(upgrade_at(one, "/b").await.0, 101);
    }
}

#[tokio::test]
async fn an_unguarded_app_that_publishes_all_that_another_guards_gets_a_warning() {
    for (path, keys) in [("", ""), ("/z", "strip_prefix = true"), ("", "mode = 'tcp'"), ("other.example.org", "")] {
        let (proxy, _) = serve([("127.0.0.1:1", "", FILES), ("localhost:1", path, keys)]).await;
        let check = proxy.cli(&["check", "--json"]).await.json();
        assert!(check["warnings"].to_string().contains("reaches the same paths of the upstream as `app0`"), "{check}");
    }
}

#[tokio::test]
async fn another_host_name_is_no_way_round_unless_the_upstream_is_separate() {
    let app = App::start(false);
    let upstream = &*app.raw.address.to_string();
    for (keys, status) in [("", 404), ("separate_upstream = true", 200)] {
        let (_proxy, [open, _]) = serve([(upstream, "", keys), (upstream, "other.example.org/admin", FILES)]).await;
        assert_eq!([get(open, "/a", &[]).await.status, get(open, "/admin", &[]).await.status], [200, status]);
    }
}

#[tokio::test]
async fn a_hook_with_a_middleware_of_its_own_is_confined_until_that_is_called_a_login() {
    let app = App::start(false);
    let upstream = &*app.raw.address.to_string();
    for (guard, statement, status) in
        [(FILES, "", 401), ("cluster.middleware = 'sso'", "", 401), (FILES, "login = 'traefik'", 101)]
    {
        let hook = format!("cluster.middleware = 'limit'\ncluster.path_prefix = '/hook'\n{statement}");
        let (_proxy, [_, open]) = serve([(upstream, "", guard), (upstream, "", &hook)]).await;
        assert_eq!(upgrade_at(open, "/hook").await.0, status, "{guard} {statement}");
    }
}

#[tokio::test]
async fn an_open_path_does_not_open_what_another_app_guards_below_it() {
    let app = App::start(false);
    let (upstream, open) = (&*app.raw.address.to_string(), format!("{FILES}\nauth.open_paths = '/api'"));
    let (_proxy, [site, _]) = serve([(upstream, "", &open), (upstream, "/api/admin", FILES)]).await;
    for (path, status) in [("/api/a", 200), ("/api/admin", 401), ("/api/ADMIN", 400)] {
        assert_eq!(get(site, path, &[]).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn an_unguarded_app_passes_no_header_that_names_the_guarded_apps_user() {
    let app = App::start(false);
    let upstream = &*app.raw.address.to_string();
    let guarded = "auth.forward = 'http://127.0.0.1:1/'\nauth.copy_headers = ['X-My-User', 'Authorization']";
    let (_proxy, [_, open]) =
        serve([(upstream, "", guarded), (upstream, "/hook", "pass_headers = 'Remote-User'")]).await;
    get(open, "/hook", &["x_my_user", "remote-user", "authorization"].map(|name| (name, "root"))).await;
    let seen = app.take_seen().await;
    seen.lacks(&["x_my_user", "remote-user"]);
    seen.has(&[("authorization", "root")]);
}
