//! `doorstep check`, and where settings come from.

use serde_json::{Value, json};

use crate::support::*;

const BASE: &str = "allow = [\"192.0.2.0/28\"]\n\n[apps.web]\nlisten = \"eth0:9119\"\nupstream = \"127.0.0.1:9119\"\n";

fn check_with(content: impl AsRef<[u8]>, args: &[&str], environment: Fields<'_>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("doorstep.toml");
    std::fs::write(&path, content).unwrap();
    run(doorstep(&["check", "--config"]).arg(path).args(args).envs(environment.iter().copied()))
}

fn check(content: impl AsRef<[u8]>) -> Output {
    check_with(content, &[], &[])
}

fn effective(content: impl AsRef<[u8]>, args: &[&str], environment: Fields<'_>) -> Value {
    let output = check_with(content, &[args, &["--print", "--json"]].concat(), environment);
    assert_eq!(output.code, 0, "{output:?}");
    output.json()["settings"].clone()
}

#[test]
fn the_defaults_are_the_documented_ones() {
    let expected = r#"allow = ["192.0.2.0/28"]
trust_hops = []
threads = 1
max_connections = 10000
drain_timeout = "5s"
metrics_listen = []
log_format = "auto"
log_level = "info"
access_log = false

[apps.web]
listen = ["eth0:9119"]
upstream = "127.0.0.1:9119"
mode = "http"
public_url = []
strip_prefix = false
host_header = "keep"
allow_origins = []
pass_headers = []
strip_headers = []
emit_forwarded = false
proxy_protocol = false
allow_remote_upstream = false
separate_upstream = false
connect_timeout = "5s"
header_timeout = "10s"
idle_timeout = "2m"
"#;
    assert_eq!(check_with(BASE, &["--print"], &[]).out, expected);
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = format!("{BASE}max_body_size = 1\nconnect_timeout = '1s'\nheader_timeout = '1s'\nallow = '192.0.2.1'");
    let environment =
        [("DOORSTEP_CONNECT_TIMEOUT", "2s"), ("DOORSTEP_HEADER_TIMEOUT", "2s"), ("DOORSTEP_ACCESS_LOG", "Yes")];
    let flags =
        ["--header-timeout", "3s", "--allow", "192.0.2.2, 192.0.2.4 192.0.2.6", "--allow=::1", "--emit-forwarded"];
    let all = effective(file, &flags, &environment);
    let app = &all["apps"]["web"];
    let got = [
        &app["max_body_size"],
        &app["connect_timeout"],
        &app["header_timeout"],
        &all["access_log"],
        &app["emit_forwarded"],
    ];
    assert_eq!(json!(got), json!([1, "2s", "3s", true, true]));
    assert_eq!(app["allow"], json!(["192.0.2.2/32", "192.0.2.4/32", "192.0.2.6/32", "::1/128"]));
}

#[test]
fn flags_or_variables_alone_describe_one_app() {
    let variables = [("DOORSTEP_LISTEN", "[::1]:1"), ("DOORSTEP_UPSTREAM", "echo"), ("DOORSTEP_ALLOW", "::1")];
    let output = run(doorstep(&["check", "--print", "--json"]).envs(variables));
    assert_eq!(output.json()["settings"]["apps"]["app"]["listen"], json!(["[::1]:1"]));
    run(doorstep(&["check"]).envs(variables).env("DOORSTEP_ALLOW", "")).fails(2, &["DOORSTEP_ALLOW", "empty"]);
    run(doorstep(&["check"]).envs(variables).env("DOORSTEP_PUBLIC_URL", " ")).fails(2, &["PUBLIC_URL", "empty"]);
    run(doorstep(&["check"]).envs(variables).env("DOORSTEP_TLS_CLIENTCA", "a")).fails(2, &["DOORSTEP_TLS_CLIENT_CA"]);
    run(doorstep(&["check"]).envs(variables).env("DOORSTEP_SERVICE_HOST", "a")).fails(0, &["unknown variable"]);
}

#[test]
fn login_none_is_a_statement_and_differs_from_unset() {
    let login = |line: &str| effective(format!("{BASE}{line}"), &[], &[])["apps"]["web"]["login"].clone();
    let stated = ["", "login = 'none'", "login = ' None '", "login = 'App'", "login = 'traefik'"].map(login);
    assert_eq!(json!(stated), json!([null, "none", "none", "app", "traefik"]));
    check(format!("{BASE}login = 'yes'")).fails(2, &["app, traefik, none"]);
}

#[test]
fn an_app_flag_needs_one_app() {
    let two = format!("{BASE}[apps.db]\nlisten = 'eth0:1'\nupstream = 'echo'");
    check_with(&two, &["--mode", "tcp"], &[]).fails(2, &["--mode", "--app: db, web"]);
    check_with(&two, &["--app", "no"], &[]).fails(2, &["db, web"]);
    let picked = effective(&two, &["--app", "db", "--mode", "tcp"], &[]);
    assert_eq!((&picked["apps"]["db"]["mode"], &picked["apps"]["web"]), (&json!("tcp"), &Value::Null));
}

#[test]
fn all_errors_come_in_one_run_with_file_line_key_and_remedy() {
    let file = "alow = 1\nallow = [\n  '192.0.2.10/24',\n]\nthreads = true\n[apps.web]\nlisten = '9119'\nupstream = '192.0.2.5:80'\n";
    let report = check_with(file, &["--json"], &[]);
    let brief = |error: &Value| json!([error["line"], error["key"], error["remedy"]]);
    let errors: Vec<_> = report.json()["errors"].as_array().unwrap().iter().map(brief).collect();
    let expected = json!([
        [1, "alow", "the nearest real key is `allow`"],
        [3, "allow", "write 192.0.2.0/24 for the whole network, or 192.0.2.10/32 for the one address"],
        [5, "threads", "write a whole number"],
        [7, "apps.web.listen", "write INTERFACE:PORT, IP:PORT or [IPv6]:PORT, such as eth0:9119"],
        [8, "apps.web.upstream", "point it at 127.0.0.1, or set allow_remote_upstream = true if that is meant"],
    ]);
    assert_eq!((report.code, json!(errors)), (2, expected));
    check(file).fails(2, &["doorstep.toml:1:1", "doorstep.toml:3:4", "doorstep.toml:8:12"]);
}

#[test]
fn one_error_hides_no_other() {
    let keys = |file: String| {
        let report = check_with(file, &["--json"], &[]).json();
        report["errors"].as_array().unwrap().iter().map(|error| error["key"].clone()).collect::<Value>()
    };
    let clash = format!("{BASE}[apps.z]\nlisten = 'eth0:9119'\n");
    assert_eq!(keys(clash.clone()), json!(["apps.z.upstream", "apps.z.listen"]));
    assert_eq!(keys(clash + "upstream = 'echo'\nmode = 'udp'"), json!(["apps.z.listen", "apps.z.mode"]));
    let missing = format!("{BASE}tls.cert = 'no.crt'\ntls.key = 'no.key'");
    assert_eq!(keys(missing), json!(["apps.web.tls.cert", "apps.web.tls.key"]));
}

#[test]
fn none_undoes_what_the_file_says() {
    let file = format!("allow_file = 'nodes'\ncontrol_socket = 'socket'\n{BASE}health_path = '/up'");
    let flags = ["--allow-file", "none", "--control-socket", "None", "--health-path", "none"];
    let all = effective(&file, &flags, &[("RUNTIME_DIRECTORY", "/run/doorstep")]);
    let values = [&all["allow_file"], &all["control_socket"], &all["apps"]["web"]["health_path"]];
    assert_eq!(values, [&Value::Null; 3]);
    check_with(file.replace("allow = [\"192.0.2.0/28\"]", ""), &flags, &[]).fails(2, &["allow: this key is required"]);
    run(&mut doorstep(&["status", "--control-socket", "none"])).fails(2, &["control_socket is none"]);
}

#[test]
fn a_file_without_an_app_is_one_error_unless_flags_describe_the_app() {
    let file = "allow = '192.0.2.0/28'\n[defaults]\nidle_timeout = '5m'\n";
    let checked = check_with(file, &[], &[]);
    assert_eq!(checked.err.matches("error:").count(), 1, "{}", checked.err);
    checked.fails(2, &["has no app", "doorstep add NAME"]);
    check_with(file, &["--upstream", "9119"], &[]).fails(2, &["listen: this key is required"]);
    check_with(file, &[], &[("DOORSTEP_LISTN", "eth0:9119")]).fails(2, &["DOORSTEP_LISTN"]);
}

#[test]
fn each_mistake_is_named() {
    let second = |listen, upstream| format!("[apps.b]\nlisten = '{listen}'\nupstream = '{upstream}'");
    let added: [(&str, &str); 22] = [
        ("public_ulr = 'a'", "`public_url`"),
        ("threads = 2", "move it above"),
        ("Listen = 'eth0:1'", "set twice"),
        ("proxy_protocol = 'yes'", "true or false"),
        ("mode = 'udp'", "http, tcp"),
        ("mode = 'tcp'\nmax_body_size = 1", "does nothing in tcp mode"),
        ("send_proxy_protocol = 'v1'", "only for tcp mode"),
        ("host_header = 'upstream'", "needs public_url"),
        ("allow_origins = 'null'", "every Origin passes"),
        ("public_url = 'app.example.org'", "write https://app.example.org"),
        ("public_url = 'https://*.example.org'", "no wildcard"),
        ("pass_headers = 'X-Forwarded-For'", "the proxy itself controls"),
        ("idle_timeout = 30", "write \"30s\""),
        ("header_timeout = '0s'", "above zero"),
        ("max_body_size = 'lots'", "100MiB"),
        ("health_path = 'up'", "/healthz"),
        ("tls.client_ca = 'ca.crt'", "without tls.cert"),
        ("tls.cert = 'missing.crt'", "missing.crt"),
        ("allow = []", "never means everyone"),
        ("mode = “tcp”", "straight quotes"),
        (&second("eth0:9119", "echo"), "is taken by"),
        (&second("0.0.0.0:9119", "echo"), "is taken by"),
    ];
    for (line, words) in added {
        check(format!("{BASE}{line}")).fails(2, &[words, "doorstep.toml:"]);
    }
    let replaced = [
        ("allow = [\"192.0.2.0/28\"]", "", "this key is required"),
        ("192.0.2.0/28", "192.0.2.010", "not an address"),
        ("eth0:9119", "0.0.0.0:9119", "leads back"),
        ("eth0:9119", "[::]:9119", "leads back"),
        ("eth0:9119", "lo:9119", "leads back"),
        ("eth0:9119", "pi.local:9119", "INTERFACE:PORT"),
        ("127.0.0.1:9119", "app:80", "allow_remote_upstream"),
        ("127.0.0.1:9119", "https://127.0.0.1/path", "no path"),
        ("127.0.0.1:9119", "http://127.0.0.1:1/path", "no path"),
    ];
    for (from, to, words) in replaced {
        check(BASE.replace(from, to)).fails(2, &[words]);
    }
    let ring = format!("{}{}", BASE.replace("eth0:9119", "127.0.0.1:1"), second("127.0.0.1:9119", "localhost:1"));
    check(ring).fails(2, &["leads back"]);
    check([b"state_dir = 'caf\xE9'\n", BASE.as_bytes()].concat()).fails(2, &["doorstep.toml:1:", "not UTF-8"]);
    check(format!("{BASE}#{}", "a".repeat(1 << 20))).fails(2, &["doorstep.toml", "larger than 1 MiB"]);
    run(&mut doorstep(&["check", "--config", "/no/such.toml"])).fails(2, &["/no/such.toml"]);
}

#[test]
fn risky_settings_warn() {
    let table = [
        (BASE.replace("192.0.2.0/28", "0.0.0.0/0"), "means everyone"),
        (BASE.replace("192.0.2.0/28", "::/0"), "means everyone"),
        (format!("{BASE}pass_headers = 'Remote-User'"), "any pod"),
        (format!("allow_file = 'missing'\n{BASE}"), "missing"),
    ];
    for (file, words) in table {
        check(&file).fails(0, &["warning", words]);
        assert_eq!(check_with(&file, &["--strict"], &[]).code, 1);
    }
    let own_list = format!("{BASE}allow = '192.0.2.1'");
    check(&own_list).fails(0, &["no app uses this"]);
    check_with(&own_list, &["--allow-file", "nodes"], &[]).fails(2, &["no app uses this"]);
    let nodes = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&nodes, "::/0").unwrap();
    check_with(BASE, &["--allow-file", nodes.path().to_str().unwrap()], &[]).fails(0, &["means everyone"]);
    assert_eq!(check_with(BASE.replace("eth0", "192.0.2.2"), &["--strict"], &[]).code, 0);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let clean = format!("{BASE}mode = \"http\"\nemit_forwarded = true\npublic_url = \"https://app.example.org\"\n");
    let windows = format!("\u{FEFF}# café\r\n{}", clean.replace('\n', "\r\n"));
    let forms = [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [b"# caf\xE9\n", clean.as_bytes()].concat(),
        clean.replace("\"http\"", "\" HTTP \"").replace("true", "True").replace("upstream", "Upstream").into(),
        clean
            .replace("https://app.example.org", " HTTPS://App.Example.org:443/ ")
            .replace("public_url", "public-url")
            .into(),
        clean
            .replace("127.0.0.1:9119", "http://127.0.0.1:9119/")
            .replace("[\"192.0.2.0/28\"]", "\"192.0.2.0/28 ,\"")
            .into(),
        clean.replace(" = ", "\u{A0}=\u{A0}").into(),
    ];
    for form in forms {
        assert_eq!(effective(&form, &[], &[]), effective(&clean, &[], &[]));
    }
}

#[test]
fn every_example_loads_and_prints_as_itself() {
    let (pki, mut loaded) = (Pki::new(), 0);
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "toml") {
            continue;
        }
        let proxy = Proxy::prepare("");
        let uncomment = |line: &str| {
            line.strip_prefix('#')
                .filter(|rest| rest.starts_with(|c: char| c == '[' || c.is_ascii_lowercase()))
                .unwrap_or(line)
                .to_owned()
        };
        let text: Vec<_> = std::fs::read_to_string(&path).unwrap().lines().map(uncomment).collect();
        proxy.write("doorstep.toml", text.join("\n").replace("/etc/doorstep/", ""));
        std::fs::create_dir(proxy.path("tls")).unwrap();
        let pair = pki.issue("a");
        for (name, content) in [("tls/server.crt", pair.cert), ("tls/server.key", pair.key), ("tls/ca.crt", pki.ca())] {
            proxy.write(name, content);
        }
        let printed = run(&mut proxy.command(&["check", "--print"]));
        assert_eq!(printed.code, 0, "{path:?}: {}", printed.err);
        assert_eq!(check_with(&printed.out, &["--print"], &[]).out, printed.out);
        loaded += 1;
    }
    assert!(loaded >= 3);
}

#[test]
fn the_reference_names_every_flag() {
    let reference = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md")).unwrap();
    let completions = run(&mut doorstep(&["completions", "bash"])).out;
    for key in &::doorstep::settings::keys::KEYS {
        assert!(reference.contains(&format!("`{}`", key.name)), "{} is not documented", key.name);
        assert!(completions.contains(&format!("--{}", key.flag())));
    }
}

#[test]
fn a_terminal_gets_the_first_hundred_errors_and_json_gets_all() {
    let unknown_keys: String = (0..20_000).map(|n| format!("alow{n} = 1\n")).collect();
    let output = check_with(unknown_keys + BASE, &["--json"], &[]);
    assert_eq!((output.code, output.err.matches("the nearest real key is").count()), (2, 100));
    assert!(output.err.contains("100 | alow99 = 1") && !output.err.contains("alow100 "), "{}", output.err);
    assert!(output.err.ends_with("error: and 19900 more, which are not shown\n"), "{}", output.err);
    let report = output.json();
    let lines: Vec<_> = report["errors"].as_array().unwrap().iter().map(|e| e["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, Vec::from_iter(1..=20_000));

    let hundred = check((0..100).map(|n| format!("alow{n} = 1\n")).collect::<String>() + BASE);
    assert_eq!(hundred.err.matches("error: ").count(), 100);
}

#[tokio::test]
async fn a_failed_reload_reports_and_logs_the_first_hundred_errors() {
    let settings = format!("allow = '127.0.0.1'\n[apps.web]\nlisten = '{}'\nupstream = 'echo'\n", free_address());
    let proxy = Proxy::start(&settings).await;
    proxy.configure(&(settings + &(0..150).map(|n| format!("key{n} = 1\n")).collect::<String>()));
    let report = proxy.cli(&["reload", "--json"]).await.json();
    assert_eq!(report["errors"].as_array().unwrap().len(), 101);
    assert_eq!(report["errors"][100]["message"], "and 50 more, which are not shown");
    proxy.await_log("and 50 more").await;
    assert_eq!(proxy.log().matches("unknown key").count(), 100);
}

#[test]
fn each_bad_item_of_a_list_is_placed_on_its_own_line() {
    for list in ["[\n  'x', # y\n  'y',\n  '192.0.2.1, x',\n]", "'''\n  x\n  y\n  192.0.2.1, x\n'''"] {
        let report = check_with(format!("trust_hops = {list}\n{BASE}"), &["--json"], &[]).json();
        let lines: Value = report["errors"].as_array().unwrap().iter().map(|error| error["line"].clone()).collect();
        assert_eq!(lines, json!([2, 3, 4]), "{list}");
    }
}

#[test]
fn conflicts_are_found_among_thousands_of_apps() {
    let app = |n: u32, next: u32| format!("[apps.a{n}]\nlisten = '127.0.0.1:{n}'\nupstream = '127.0.0.1:{next}'\n");
    let chain: String = (1..5000).map(|n| app(n, n + 1)).collect();
    let file = format!("allow = '::1'\n{chain}{}[apps.z]\nlisten = 'lo:7'\nupstream = 'echo'", app(5000, 4999));
    let report = check_with(file, &["--json"], &[]).json();
    let errors = report["errors"].as_array().unwrap().iter().map(|error| json!([error["key"], error["message"]]));
    let expected = json!([
        ["apps.a4999.listen", "the upstream 127.0.0.1:5000 leads back to this listener"],
        ["apps.a5000.listen", "the upstream 127.0.0.1:4999 leads back to this listener"],
        ["apps.z.listen", "lo:7 is taken by 127.0.0.1:7 of app `a7`"],
    ]);
    assert_eq!(errors.collect::<Value>(), expected);
}

#[test]
fn a_nested_table_is_merged_key_by_key_and_keeps_each_origin() {
    let file = format!("{BASE}[apps.web.tls]\ncert = 'file.crt'\nkey = 'file.key'\nclient_ca = 'file.ca'");
    let variables = [("DOORSTEP_TLS_KEY", "variable.key"), ("DOORSTEP_TLS_CLIENT_CA", "variable.ca")];
    let report = check_with(file, &["--json", "--tls-client-ca", "flag.ca"], &variables).json();
    let brief = |error: &Value| json!([error["source"].as_str().unwrap().rsplit('/').next(), error["line"]]);
    let origins: Value = report["errors"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!(origins, json!([["DOORSTEP_TLS_KEY", null], ["--tls-client-ca", null], ["doorstep.toml", 7]]));
    check(format!("tls.cert = 'a'\n{BASE}")).fails(2, &["tls is a table inside an app", "tls.cert and tls.key"]);
}
