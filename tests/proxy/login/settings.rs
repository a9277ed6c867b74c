use crate::support::*;

fn check(defaults: &str, keys: &str, flags: &[&str]) -> Output {
    let app = "[apps.web]\nlisten = '127.0.0.1:1'\nupstream = 'echo'\npublic_url = 'https://app.example.org'";
    let proxy = Proxy::prepare(&format!("allow = '127.0.0.1'\n[defaults]\n{defaults}\n{app}\n{keys}"));
    proxy.write("users", "");
    proxy.write("tokens", "");
    run(proxy.command(&["check"]).args(flags))
}

const USERS: &str = "auth.users_file = 'users'";
const FORWARD: &str = "auth.forward = 'http://127.0.0.1:4180/auth'";

#[test]
fn keys_that_would_mislead_are_errors() {
    for (keys, words) in [
        ("auth.open_paths = '/hook'".to_owned(), "has no login"),
        (format!("{USERS}\nauth.open_paths = ['/hook', '/']"), "would open the whole app"),
        (format!("{USERS}\nauth.open_paths = '//'"), "would open the whole app"),
        (format!("{USERS}\nauth.open_upgrades = '/'"), "would open the whole app"),
        ("auth.open_upgrades = '/live'".to_owned(), "has no login"),
        (format!("{USERS}\nauth.copy_headers = 'X-A'"), "nothing without auth.forward"),
        (format!("{FORWARD}\nauth.copy_headers = 'X-Real-IP'"), "the proxy itself controls"),
        (format!("{USERS}\nauth.open_paths = '/hook/*'"), "not a plain path"),
        (format!("{USERS}\nauth.open_paths = '/hook/..'"), "not a plain path"),
        (format!("{USERS}\n{FORWARD}"), "cannot both"),
        (format!("{USERS}\nauth.tokens_file = 'users'"), "a file of their own"),
        (format!("{USERS}\nauth.timeout = '1s'"), "nothing without auth.forward"),
        ("auth.signin_url = '/start'".to_owned(), "nothing without auth.forward"),
        ("auth.forward = '127.0.0.1:4180'".to_owned(), "not a service's URL"),
        ("auth.forward = 'http://me:secret@127.0.0.1/'".to_owned(), "not a service's URL"),
        (format!("{FORWARD}\nauth.signin_url = 'javascript:x'"), "not a URL"),
        (format!("{USERS}\nmode = 'tcp'"), "tcp mode"),
        ("auth.users_file = ''".to_owned(), "empty"),
    ] {
        check("", &keys, &[]).fails(2, &[words]);
    }
}

#[test]
fn an_open_path_may_not_cover_the_apps_whole_prefix() {
    for key in ["auth.open_paths", "auth.open_upgrades"] {
        let check =
            |open| check("", &format!("{USERS}\n{key} = '{open}'"), &["--public-url", "https://h.example.org/a/b"]);
        for open in ["/a/b/", "/a", "/A/b"] {
            check(open).fails(2, &["would open the whole app"]);
        }
        assert_eq!(check("/a/b/hook").code, 0);
    }
}

#[test]
fn a_default_login_is_dropped_only_by_name() {
    for method in [USERS, FORWARD, "auth.tokens_file = 'tokens'"] {
        let defaults = format!("{method}\nauth.open_paths = '/hook'");
        let off = format!("{} = 'none'", method.split(' ').next().unwrap());
        check(&defaults, "mode = 'tcp'", &[]).fails(2, &["cannot guard an app in tcp mode"]);
        for keys in [format!("mode = 'tcp'\n{off}"), off] {
            let printed = check(&defaults, &keys, &["--print", "--json"]).json();
            assert!(printed["ok"] == true && printed["settings"]["apps"]["web"]["auth"].is_null(), "{printed}");
        }
    }
    check(USERS, FORWARD, &[]).fails(2, &["auth.users_file = \"none\""]);
}

#[test]
fn a_login_makes_allow_origins_valid_and_host_rewriting_no_risk() {
    for keys in ["allow_origins = 'https://other.example.org'", "host_header = 'upstream'"] {
        assert_ne!(check("", keys, &["--strict"]).code, 0);
        assert_eq!(check(USERS, keys, &["--strict"]).code, 0);
    }
}

#[tokio::test]
async fn no_method_admits_an_anonymous_visitor() {
    let down = format!("auth.forward = 'http://{}/'", free_address());
    for keys in [USERS, "auth.tokens_file = 'tokens'", &down] {
        let rig = Rig::start(Wire::PLAIN, keys).await;
        assert!([401, 503].contains(&rig.get("/", &[]).await.status));
        assert_eq!(rig.app.begun(), 0);
    }
}

#[test]
fn a_key_that_cannot_do_what_it_seems_to_gets_a_warning() {
    let warnings = |url: &str, keys: &str| {
        let app =
            format!("[apps.web]\nlisten = '127.0.0.1:1'\nupstream = 'echo'\npublic_url = 'https://h.example.org{url}'");
        let proxy = Proxy::prepare(&format!("allow = '127.0.0.1'\n{app}\n{keys}"));
        proxy.write("users", "");
        let report = run(&mut proxy.command(&["check", "--json"])).json();
        assert_eq!(report["ok"], true, "{report}");
        report["warnings"].to_string()
    };
    let sibling =
        "[apps.sso]\nlisten = '127.0.0.1:1'\nupstream = '127.0.0.1:2'\npublic_url = 'https://h.example.org/oauth2'";
    let itself = "auth.forward = 'https://h.example.org/oauth2/auth'";
    for (url, keys, words, is_said) in [
        ("", itself.to_owned(), "ask itself", true),
        ("/a", itself.to_owned(), "ask itself", false),
        ("", format!("{itself}\n{sibling}"), "ask itself", false),
        ("/a", format!("{USERS}\nauth.open_paths = '/hook'\nstrip_prefix = true"), "write /a/hook", true),
        ("/a", format!("{USERS}\nauth.open_paths = '/hook'\n{sibling}"), "write /a/hook", true),
        ("/a", format!("{USERS}\nauth.open_paths = '/a/hook'\n{sibling}"), "never match", false),
        ("/a", format!("{USERS}\nauth.open_paths = '/hook'"), "never match", false),
        ("", format!("{USERS}\npass_headers = ['Remote-User', 'X-WebAuth-*']"), "any pod", false),
        ("", format!("{USERS}\npass_headers = 'X-WebAuth-User'"), "never passed", true),
        ("", format!("{USERS}\npass_headers = 'X-*'"), "any pod", true),
        ("", format!("{USERS}\nlogin = 'none'"), "still asks for a login", true),
    ] {
        assert_eq!(warnings(url, &keys).contains(words), is_said, "{keys}");
    }
}

#[test]
fn a_remedy_names_only_what_is_needed() {
    check("", "auth = 'users'", &[]).fails(2, &["auth.users_file, auth.tokens_file or auth.forward"]);
    check(USERS, "mode = 'tcp'", &[]).fails(2, &["help: to do without this default, give the app auth.users_file"]);
}
