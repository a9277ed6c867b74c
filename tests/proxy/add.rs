//! `doorstep add` with flags. `tests/system/test_add.py` has the questions on a terminal.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::*;

const URL: [&str; 2] = ["--public-url", "https://notes.example.org"];
const ANN: &str = "ann:$2y$04$abcdefghijklmnopqrstuuabcdefghijklmnopqrstuvwxyzabcde\n";
const OPEN: [&str; 2] = ["--login", "none"];

/// A folder whose settings file has exactly these bytes.
fn with_file(content: impl AsRef<[u8]>) -> Proxy {
    let proxy = Proxy::prepare("");
    proxy.write("doorstep.toml", content);
    proxy
}

fn one_app(listen: SocketAddr) -> String {
    format!("allow = '127.0.0.1'\n[apps.web]\nlisten = '{listen}'\nupstream = 'echo'\npublic_url = 'https://{HOST}'\n")
}

/// Adds `notes`, whose upstream is `echo` unless the flags name one. Stdin has a password.
async fn add(proxy: &Proxy, flags: &[&[&str]]) -> Output {
    let flags = flags.concat();
    let mut command = proxy.command(&["add", "notes"]);
    command.arg("--control-socket").arg(proxy.path("control.sock")).args(&flags).current_dir(proxy.path(""));
    if !flags.contains(&"--upstream") {
        command.args(["--upstream", "echo"]);
    }
    proxy.write("stdin", "correct horse\n");
    command.stdin(fs::File::open(proxy.path("stdin")).unwrap());
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

async fn added(proxy: &Proxy, flags: &[&[&str]]) -> Value {
    let output = add(proxy, &[flags, &[&["--json"]]].concat()).await;
    assert_eq!(output.code, 0, "{output:?}");
    output.json()
}

fn files(proxy: &Proxy) -> Vec<(String, Vec<u8>)> {
    let names = fs::read_dir(proxy.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let read = |name: String| Some((fs::read(proxy.path(&name)).ok()?, name)).map(|(bytes, name)| (name, bytes));
    let mut files: Vec<_> = names.filter(|name| name != "stdin").filter_map(read).collect();
    files.sort();
    files
}

async fn refused(proxy: &Proxy, flags: &[&[&str]], code: i32, words: &[&str]) {
    let before = files(proxy);
    add(proxy, flags).await.fails(code, words);
    assert_eq!(files(proxy), before, "{flags:?}");
}

#[tokio::test]
async fn the_packages_file_gains_its_first_app_and_a_user() {
    let installed = include_str!("../../config/doorstep.toml");
    let (proxy, listen) = (with_file(installed), free_address().to_string());
    let report =
        added(&proxy, &[&URL, &["--allow", "127.0.0.1", "127.0.0.2", "--listen", &listen, "--user", "ann"]]).await;
    let users = proxy.path("users").display().to_string();
    let device =
        report["lines"].as_str().unwrap().lines().find(|line| line.starts_with("cluster.device = \"pi-")).unwrap();
    let lines = format!(
        "allow = [\"127.0.0.1\", \"127.0.0.2\"]\n\n[defaults]\n{device}\n\n[apps.notes]\nlisten = \"{listen}\"\nupstream = \"echo\"\n\
         public_url = \"https://notes.example.org\"\nauth.users_file = \"{users}\"\nauth.users = [\"ann\"]\n"
    );
    assert_eq!(proxy.settings(), format!("{installed}\n{lines}"));
    assert_eq!(
        (&report["lines"], &report["proxy"], &report["checks"]),
        (&json!(lines), &json!("not_running"), &json!([]))
    );
    let next: Vec<_> = report["next"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
    assert!(next[0].starts_with("doorstep run --config ") && next[1].ends_with("--app notes | kubectl apply -f -"));
    assert!(next[2].starts_with("doorstep verify ") && next[2].ends_with("control.sock"), "{next:?}");
    assert!(fs::read_to_string(users).unwrap().starts_with("ann:$2y$"));
    assert_eq!(proxy.cli(&["check", "--strict"]).await.code, 0);
}

#[tokio::test]
async fn a_running_proxy_serves_the_new_app_on_the_port_that_it_has() {
    let (address, app) = (free_address(), App::start(false));
    let proxy = Proxy::start(&one_app(address)).await;
    let report = added(&proxy, &[&URL, &OPEN, &["--upstream", &app.raw.address.to_string()]]).await;
    assert_eq!(report["proxy"], "reloaded");
    assert!(proxy.settings().contains(&format!("[apps.notes]\nlisten = \"{address}\"\n")));
    let answer = ask(&mut connect(NODE, address).await, "GET /new HTTP/1.1\r\nHost: notes.example.org\r\n\r\n").await;
    assert_eq!((status_of(&answer), app.take_seen().await.target.as_str()), (200, "/new"));
}

#[tokio::test]
async fn defaults_are_inherited_and_what_cannot_share_gets_a_port_of_its_own() {
    let file = "[defaults]\nlisten = '127.0.0.77:9119'\nallow = '127.0.0.1'\nauth.forward = 'http://127.0.0.1:1/'\n\
                [apps.web]\nupstream = 'echo'\npublic_url = 'https://app.example.org'\ncluster.middleware = 'sso'\n";
    let proxy = with_file(file);
    let lines =
        async |flags: &[&str]| added(&proxy, &[flags, &["--dry-run"]]).await["lines"].as_str().unwrap().to_owned();
    assert_eq!(lines(&URL).await, "[apps.notes]\nupstream = \"echo\"\npublic_url = \"https://notes.example.org\"\n");
    let same_host = ["--public-url", "https://app.example.org/notes"];
    assert!(!lines(&[&same_host[..], &["--middleware", "sso"]].concat()).await.contains("listen"));
    for flags in [&same_host[..], &["--mode", "tcp", "--auth-forward", "none", "--login", "app", "--entrypoint", "raw"]]
    {
        let lines = lines(flags).await;
        assert!(lines.contains("listen = \"127.0.0.77:") && !lines.contains(":9119"), "{lines}");
    }
    assert_eq!(proxy.settings(), file);
}

#[tokio::test]
async fn the_file_keeps_its_bytes_its_encoding_and_its_line_ends() {
    let text = format!("# café\n{}", one_app(free_address()));
    let table = |proxy_lines: &Value| format!("\n{}", proxy_lines["lines"].as_str().unwrap());
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        |text| format!("\u{FEFF}{text}").replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| text.chars().map(|c| c as u8).collect(),
        |text| format!("\u{FEFF}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for save in forms {
        let proxy = with_file(save(text.trim_end()));
        let report = added(&proxy, &[&URL, &OPEN]).await;
        assert_eq!(fs::read(proxy.path("doorstep.toml")).unwrap(), save(&(text.clone() + &table(&report))));
    }
}

#[tokio::test]
async fn utf_16_without_a_byte_order_mark_is_refused_and_left_alone() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let settings = utf16(&one_app(free_address()));
    let proxy = with_file(&settings);
    for command in [&["add", "notes", "--upstream", "echo"][..], &["remove", "web"], &["check"]] {
        proxy.cli(command).await.fails(2, &["is not text", "UTF-8"]);
    }
    assert_eq!(fs::read(proxy.path("doorstep.toml")).unwrap(), settings);

    let (path, tokens) = (proxy.path("tokens"), utf16("# tokens\n"));
    proxy.write("tokens", &tokens);
    proxy.cli(&["token", "add", "ci", "--file", path.to_str().unwrap()]).await.fails(1, &["is not UTF-8 text"]);
    assert_eq!(fs::read(path).unwrap(), tokens);
}

#[tokio::test]
async fn the_file_keeps_its_mode_and_its_link_or_is_made() {
    let proxy = with_file(one_app(free_address()));
    let mode = |name| fs::metadata(proxy.path(name)).unwrap().permissions().mode() & 0o777;
    fs::rename(proxy.path("doorstep.toml"), proxy.path("real.toml")).unwrap();
    fs::set_permissions(proxy.path("real.toml"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.toml", proxy.path("doorstep.toml")).unwrap();
    added(&proxy, &[&URL, &OPEN]).await;
    assert!(proxy.path("doorstep.toml").is_symlink() && proxy.settings().contains("[apps.notes]"));
    assert_eq!((mode("real.toml"), files(&proxy).len()), (0o640, 2));

    fs::remove_file(proxy.path("doorstep.toml")).unwrap();
    refused(&proxy, &[&URL, &OPEN], 2, &["--allow"]).await;
    added(&proxy, &[&URL, &OPEN, &["--allow", "127.0.0.1"]]).await;
    assert!(proxy.settings().starts_with("allow = \"127.0.0.1\"\n\n[defaults]\n"));
    assert!(proxy.settings().contains("[apps.notes]\nlisten = \"127.0.0.1:"));
    assert_eq!(mode("doorstep.toml"), 0o644);
}

#[tokio::test]
async fn no_app_is_published_without_a_login_unless_that_is_said() {
    let proxy = with_file(one_app(free_address()));
    refused(&proxy, &[&URL], 2, &["--user", "--login none"]).await;
    refused(&proxy, &[&URL, &["--auth-users-file", "none"]], 2, &["--login none"]).await;
    refused(&proxy, &[&URL, &["--middleware", "gzip"]], 2, &["--login traefik"]).await;
    refused(&proxy, &[&URL, &["--login", "traefik"]], 2, &["--middleware"]).await;
    refused(&proxy, &[&["--mode", "tcp", "--entrypoint", "raw"]], 2, &["--login app"]).await;

    let open = RawApp::start(|mut stream, _| async move {
        let body = if read_head(&mut stream).await.starts_with("GET /api/") { "{}" } else { "<title>Jupyter</title>" };
        let _ = stream.write_all(format!("HTTP/1.1 200 OK\r\n\r\n{body}").as_bytes()).await;
    });
    let upstream = ["--upstream", &open.address.to_string()];
    refused(&proxy, &[&URL, &upstream, &["--login", "app"]], 1, &["Jupyter asks for no login"]).await;
    let report = added(&proxy, &[&URL, &upstream, &["--login", "traefik", "--middleware", "sso", "-n", "apps"]]).await;
    assert_eq!(report["recognised"], "Jupyter");
    let keys = ["login = \"traefik\"", "cluster.middleware = \"sso\"", "cluster.namespace = \"apps\""];
    assert!(keys.iter().all(|line| proxy.settings().contains(line)), "{}", proxy.settings());
}

#[tokio::test]
async fn bad_input_changes_nothing() {
    let proxy = with_file(one_app(free_address()));
    refused(&proxy, &[&OPEN], 2, &["--public-url"]).await;
    refused(&proxy, &[&OPEN, &["--public-url", "notes.example.org"]], 2, &["write https://notes.example.org"]).await;
    refused(&proxy, &[&URL, &OPEN, &["--upstream", "echo\"\nallow = \"0.0.0.0/0"]], 2, &["is not an upstream"]).await;
    refused(&proxy, &[&URL, &OPEN, &["--threads", "2"]], 2, &["whole proxy"]).await;
    refused(&proxy, &[&URL, &OPEN, &["--start"]], 2, &["--start is for the service"]).await;
    refused(&proxy, &[&URL, &["--user", "a:b"]], 2, &["cannot be a name"]).await;
    refused(&proxy, &[&URL, &["--user", "ann", "--tls-cert", "missing"]], 2, &["missing"]).await;
    proxy.cli(&["add", "WEB"]).await.fails(2, &["`web` already"]);
    proxy.cli(&["add", "a]\n[b"]).await.fails(2, &["cannot name an app"]);
    proxy.write("doorstep.toml", proxy.settings() + "lisen = 1\n");
    refused(&proxy, &[&URL, &OPEN], 2, &["lisen"]).await;
}

#[tokio::test]
async fn a_user_who_exists_keeps_the_password_in_the_file_that_the_apps_share() {
    let before = one_app(free_address()) + "auth.users_file = 'web.users'\n";
    let proxy = with_file(&before);
    proxy.write("web.users", ANN);
    let report = added(&proxy, &[&URL, &["--user", "ann"]]).await;
    assert_eq!((&report["user_added"], &report["limited_apps"]), (&json!(false), &json!([])));
    assert_eq!(fs::read_to_string(proxy.path("web.users")).unwrap(), ANN);
    assert!(proxy.settings().starts_with(&before) && proxy.settings().contains("web.users\"\nauth.users = [\"ann\"]"));
    assert_eq!(proxy.cli(&["user", "list"]).await.out, "ann\n");
}

#[tokio::test]
async fn a_new_name_is_kept_out_of_the_other_apps_however_they_are_written() {
    let app = |name: &str| format!("[apps.{name}]\nupstream = 'echo'\npublic_url = 'https://{name}.example.org'\n");
    let file = |[a, b, c, d]: [&str; 4]| {
        let inherits = app("c").replacen('\n', &format!("\n{c}"), 1);
        format!(
            "[defaults]\nlisten = '127.0.0.77:9119'\nallow = '127.0.0.1'\nauth.users_file = 'users'\n\
             {}  auth.users_file = './users' # same\n{a}{}[apps.b.auth]\nusers_file = 'users'\n{b}{inherits}\
             {}[apps.d.auth]\n{d}open_paths = '/hook'\n{}auth.users = 'ann'\n{}auth.users_file = 'other'\n",
            app("a"),
            app("b"),
            app("d"),
            app("listed"),
            app("apart")
        )
    };
    let proxy = with_file(file([""; 4]));
    proxy.write("users", format!("{ANN}{}", ANN.replace("ann", "Lee, Ann")));
    let report = added(&proxy, &[&URL, &["--user", "Ann Lee"]]).await;
    assert_eq!(report["limited_apps"], json!(["a", "b", "c", "d"]));
    let line = "users = [\"Lee, Ann\", \"ann\"]\n";
    let expected = file([&format!("  auth.{line}"), line, &format!("auth.{line}"), line]);
    assert!(proxy.settings().starts_with(&expected), "{}", proxy.settings());
    let printed = proxy.cli(&["check", "--print"]).await.out;
    assert_eq!((printed.matches(line).count(), printed.matches("users = [\"Ann Lee\"]").count()), (4, 1), "{printed}");
}

#[tokio::test]
async fn a_new_name_is_refused_if_it_cannot_be_kept_out() {
    let keys = "auth.users_file = 'users'\nauth.users";
    for auth in ["auth = { users_file = 'users' }".to_owned(), format!("{keys} = 'none'"), format!("{keys} = ['bob']")]
    {
        let proxy = with_file(one_app(free_address()) + &auth);
        proxy.write("users", ANN);
        refused(&proxy, &[&URL, &["--user", "bob"]], 2, &["`bob` could also enter web"]).await;
    }
}

#[tokio::test]
async fn a_new_name_waits_until_the_running_proxy_has_the_lists() {
    let settings = one_app(free_address()) + "auth.users_file = 'users'\n";
    let proxy = with_file(&settings);
    proxy.write("users", ANN);
    let flags = ["add", "notes", "--upstream", "echo", URL[0], URL[1], "--user", "bob", "--control-socket", "none"];
    proxy.write("stdin", "correct horse\n");
    let output = proxy.command(&flags).stdin(fs::File::open(proxy.path("stdin")).unwrap()).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(said.find("doorstep reload").unwrap() < said.find("doorstep user add").unwrap(), "{said}");
    assert_eq!(fs::read_to_string(proxy.path("users")).unwrap(), ANN);

    let address = free_address();
    let proxy = Proxy::start(&(one_app(address) + "auth.users_file = 'users'\n")).await;
    assert_eq!(added(&proxy, &[&URL, &["--user", "bob"]]).await["proxy"], "reloaded");
    let status = async |host: &str| {
        let login = "Authorization: Basic Ym9iOmNvcnJlY3QgaG9yc2U=";
        let request = format!("GET / HTTP/1.1\r\nHost: {host}\r\n{login}\r\n\r\n");
        status_of(&ask(&mut connect(NODE, address).await, &request).await)
    };
    until("bob is let in", async || status("notes.example.org").await == 200).await;
    assert_eq!(status(HOST).await, 403);
}

#[tokio::test]
async fn without_an_upstream_the_loopback_listeners_are_listed() {
    let (new, published) = (RawApp::echoing(), RawApp::echoing());
    let proxy = with_file(one_app(free_address()).replace("'echo'", &format!("'{}'", published.address)));
    let output = proxy.cli(&["add", "notes"]).await;
    output.fails(2, &["--upstream", &format!("{} ", new.address), &format!("(pid {})", std::process::id())]);
    assert!(!output.err.contains(&format!("{} ", published.address)));
    assert_eq!(new.connections(), 0);
}

#[tokio::test]
async fn what_the_running_proxy_refuses_is_taken_back() {
    let (proxy, taken) = (Proxy::start(&one_app(free_address())).await, RawApp::echoing());
    let flags = ["--listen", &taken.address.to_string(), "--user", "ann"];
    refused(&proxy, &[&URL, &flags], 1, &["refuses the new settings", "nothing was changed"]).await;
    assert_eq!(proxy.cli(&["reload"]).await.code, 0);
}

#[tokio::test]
async fn a_url_that_another_app_has_is_refused() {
    let proxy = with_file(one_app(free_address()) + "cluster.middleware = 'sso'\n");
    for url in [format!("https://{HOST}"), format!("https://{}:443/", HOST.to_uppercase())] {
        refused(&proxy, &[&OPEN, &["--public-url", &url]], 2, &["is the URL of `web` already"]).await;
    }
    let other_port = ["--public-url", &format!("https://{HOST}:8443"), "--cluster-entrypoint", "websecure"];
    refused(&proxy, &[&OPEN, &other_port], 2, &["web is published at"]).await;
    refused(&proxy, &[&OPEN, &URL, &["--cluster-name", "web-doorstep"]], 2, &["would both be named"]).await;
    added(&proxy, &[&OPEN, &["--public-url", &format!("https://{HOST}"), "--cluster-path-prefix", "/hook"]]).await;
}

#[tokio::test]
async fn the_address_is_written_unless_something_gives_it() {
    let listen = ["--listen", "192.0.2.20:9119", "--dry-run"];
    for (defaults, is_written) in
        [("", true), ("cluster.address = '192.0.2.20'", false), ("cluster.external_name = 'pi.lan'", false)]
    {
        let proxy = with_file(format!("allow = '192.0.2.0/28'\n[defaults]\n{defaults}\n"));
        let lines = added(&proxy, &[&URL, &OPEN, &listen]).await["lines"].take();
        assert_eq!(lines.as_str().unwrap().contains("cluster.address = \"192.0.2.20\"\n"), is_written, "{lines}");
    }
}

#[tokio::test]
async fn a_name_that_cannot_name_a_service_gets_one_that_can() {
    for (name, objects) in [("2048", "app-2048"), ("_x", "app-x"), (&"a".repeat(63), &"a".repeat(54))] {
        let proxy = with_file("allow = '192.0.2.0/28'\n");
        let socket = proxy.path("control.sock").display().to_string();
        let flags = ["add", name, "--upstream", "echo", "--listen", "192.0.2.20:9119", "--control-socket", &socket];
        assert_eq!(proxy.cli(&[&flags[..], &URL, &OPEN].concat()).await.code, 0);
        let output = proxy.cli(&["manifests"]).await;
        assert!(output.out.contains(&format!("name: {objects}-doorstep\n")), "{output:?}");
    }
}

#[tokio::test]
async fn a_bare_port_is_on_loopback_and_an_error_names_its_flag() {
    let (proxy, app) =
        (with_file(one_app(free_address())), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    for (flag, value) in [("--upstream", "70000"), ("--listen", "nowhere"), ("--connect-timeout", "soon")] {
        let output = add(&proxy, &[&URL, &OPEN, &[flag, value]]).await;
        output.fails(2, &[flag]);
        assert!(!output.err.contains("doorstep.toml"), "{output:?}");
    }
    let port = app.local_addr().unwrap().port().to_string();
    tokio::spawn(async move { while app.accept().await.is_ok() {} });
    added(&proxy, &[&URL, &OPEN, &["--upstream", &port]]).await;
    assert!(proxy.settings().contains(&format!(
        "upstream = \"127.0.0.1:{port}\"
"
    )));
}

#[tokio::test]
async fn a_verify_command_without_a_credential_comes_with_a_hint() {
    let cases: [(&[&str], bool); 3] =
        [(&["--login", "traefik", "--middleware", "sso"], true), (&["--user", "ann"], false), (&OPEN, false)];
    for (login, has_hint) in cases {
        let output = add(&with_file(one_app(free_address())), &[&URL, login]).await;
        assert_eq!(
            (output.code, output.out.contains("--user NAME for a password, or -H")),
            (0, has_hint),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn an_app_for_which_manifests_would_fail_is_refused() {
    let proxy = with_file(one_app(free_address()));
    refused(&proxy, &[&OPEN, &["--mode", "tcp"]], 2, &["--entrypoint", "--public-url"]).await;
    refused(&proxy, &[&OPEN, &["--mode", "tcp", "--entrypoint", "web"]], 2, &["entry point of its own"]).await;
    refused(&proxy, &[&OPEN, &URL, &["--listen", "systemd:web"]], 2, &["--address and --port"]).await;
    added(&proxy, &[&OPEN, &["--mode", "tcp", "--route", "none"]]).await;
}

#[tokio::test]
async fn what_every_other_app_repeats_becomes_a_default() {
    let repeated = "allow = ['192.0.2.1', '192.0.2.2']\ncluster.namespace = 'apps'\ncluster.address = '192.0.2.20'\n\
                    tls.cert = 'server.crt'\n";
    let web = format!("[apps.web]\nlisten = 'eth0:1'\nupstream = 'echo'\npublic_url = 'https://{HOST}'\n{repeated}");
    let own = "[apps.notes]\nlisten = \"eth0:1\"\nupstream = \"echo\"\npublic_url = \"https://notes.example.org\"\nlogin = \"none\"\n";
    let lines = async |file: String, flags: &[&str]| {
        let report = added(&with_file(file), &[&URL, &OPEN, flags, &["--dry-run"]]).await;
        report["lines"].as_str().unwrap().to_owned()
    };
    let defaults = "[defaults]\nallow = [\"192.0.2.1\", \"192.0.2.2\"]\ntls.cert = \"server.crt\"\n\
                    cluster.namespace = \"apps\"\ncluster.address = \"192.0.2.20\"\n";
    assert_eq!(lines(web.clone(), &[]).await, format!("{defaults}\n{own}"));
    assert!(lines(web.clone(), &["-n", "other"]).await.ends_with(&format!("{own}cluster.namespace = \"other\"\n")));
    // An inline table takes no further key.
    assert!(
        lines(format!("[defaults]\ncluster = {{ port = 1 }}\n{web}"), &[])
            .await
            .contains(&format!("{own}cluster.namespace"))
    );
}

#[tokio::test]
async fn a_default_goes_under_the_header_that_the_file_has() {
    let file = "allow = '127.0.0.1'\r\n[defaults] # shared\r\nconnect_timeout = '1s'\r\n";
    let proxy = with_file(file);
    added(&proxy, &[&URL, &OPEN, &["-n", "apps", "--device", "attic"]]).await;
    let inserted = "# shared\r\ncluster.device = \"attic\"\r\ncluster.namespace = \"apps\"\r\n";
    assert!(proxy.settings().starts_with(&file.replace("# shared\r\n", inserted)), "{}", proxy.settings());
}

#[tokio::test]
async fn remove_undoes_add_and_the_proxy_stops_serving_the_app() {
    let address = free_address();
    let proxy = Proxy::start(&one_app(address)).await;
    let before = proxy.settings();
    let status = async || {
        status_of(&ask(&mut connect(NODE, address).await, "GET / HTTP/1.1\r\nHost: notes.example.org\r\n\r\n").await)
    };
    added(&proxy, &[&URL, &OPEN]).await;
    assert_eq!(status().await, 200);
    assert_eq!(proxy.cli(&["remove", "notes", "--json"]).await.json()["proxy"], "reloaded");
    assert_eq!((status().await, proxy.settings()), (421, before));
}
