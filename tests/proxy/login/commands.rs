use std::fs;
use std::io::Write;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use serde_json::json;

use super::ALICE;
use crate::support::*;

fn with_keys(keys: &str) -> Proxy {
    Proxy::prepare(&format!("allow = '127.0.0.1'\n[apps.web]\nlisten = '127.0.0.1:1'\nupstream = 'echo'\n{keys}"))
}

fn prepare() -> Proxy {
    with_keys("auth.users_file = 'users'\nauth.tokens_file = 'tokens'")
}

fn with_stdin(mut command: Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    let (output, text) = (child.wait_with_output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    Output { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn add_user(proxy: &Proxy, name: &str, input: impl AsRef<[u8]>) -> Output {
    with_stdin(proxy.command(&["user", "add", name]), input.as_ref())
}

fn read(proxy: &Proxy, name: &str) -> String {
    fs::read_to_string(proxy.path(name)).unwrap()
}

fn has_password(proxy: &Proxy, name: &str, password: &str) -> bool {
    let text = read(proxy, "users");
    bcrypt::verify(password, text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap()).unwrap()
}

#[test]
fn users_are_added_changed_listed_and_removed() {
    let proxy = prepare();
    assert!(add_user(&proxy, "bob", "first one\n").out.starts_with("added the user bob"));
    assert_eq!(fs::metadata(proxy.path("users")).unwrap().mode() & 0o037, 0);
    proxy.write("users", format!("# the family\n{}{ALICE}", read(&proxy, "users")));
    assert!(add_user(&proxy, "bob", "\u{FEFF} zwëi: \r\n").out.starts_with("changed the password of bob"));
    assert!(has_password(&proxy, "bob", " zwëi: "));
    assert_eq!(run(&mut proxy.command(&["user", "list"])).out, "bob\nalice\n");
    assert_eq!(run(&mut proxy.command(&["user", "list", "--json"])).json()["names"], json!(["bob", "alice"]));

    assert_eq!(run(&mut proxy.command(&["user", "remove", "bob"])).code, 0);
    assert_eq!(read(&proxy, "users"), format!("# the family\n{ALICE}\n"));
    let again = run(&mut proxy.command(&["user", "remove", "bob", "--json"]));
    again.fails(1, &["has no user `bob`"]);
    assert_eq!(again.json()["ok"], false);
}

#[test]
fn what_bcrypt_or_the_file_cannot_hold_is_refused() {
    let proxy = prepare();
    for (password, words) in [
        ("é".repeat(37), "72 bytes"),
        ("\n".into(), "empty"),
        ("12345".into(), "too short"),
        ("a\nb\n".into(), "several lines"),
    ] {
        add_user(&proxy, "bob", password).fails(2, &[words]);
    }
    for name in ["", "a:b", "a\nroot", "#a", " a", &"a".repeat(256)] {
        add_user(&proxy, name, "password").fails(2, &["cannot be a name"]);
    }
    assert!(!proxy.path("users").exists());
    assert_eq!(add_user(&proxy, "bob", "é".repeat(36)).code, 0);
    assert!(!has_password(&proxy, "bob", &format!("{}è", "é".repeat(35))));
}

#[test]
fn a_token_is_shown_once_and_stored_as_a_hash() {
    let proxy = prepare();
    let token = run(&mut proxy.command(&["token", "add", "backup"])).out;
    let secret = token.trim().strip_prefix("doorstep_token_").unwrap();
    let stored = read(&proxy, "tokens");
    assert!(secret.len() == 43 && stored.starts_with("backup:sha256:") && !stored.contains(secret), "{stored}");
    run(&mut proxy.command(&["token", "add", "backup"])).fails(1, &["already"]);
    assert_eq!(run(&mut proxy.command(&["token", "list"])).out, "backup\n");
    assert_eq!(read(&proxy, "tokens"), stored);
}

#[test]
fn an_unknown_or_damaged_hash_is_an_error_whose_remedy_works() {
    let proxy = prepare();
    for weak in ["$apr1$salt$012345", "{SHA}MDEyMzQ1Njc4OQ==", "$6$salt$abc", "hunter2"] {
        proxy.write("users", format!("{ALICE}\nbob:{weak}\n"));
        let output = run(&mut proxy.command(&["check"]));
        output.fails(2, &["users:2", "hash", "doorstep user add bob"]);
        assert!(!output.err.contains(weak));
    }
    assert_eq!(add_user(&proxy, "bob", "password").code, 0);
    assert_eq!(run(&mut proxy.command(&["check"])).code, 0);
    for (text, words) in [(format!("{ALICE}\n{ALICE}"), "several lines"), (ALICE.replace("$05$", "$31$"), "cost 31")] {
        proxy.write("users", text);
        run(&mut proxy.command(&["check"])).fails(2, &[words]);
    }
}

#[test]
fn a_file_keeps_its_mode_and_its_link_and_another_format_is_left_alone() {
    let proxy = prepare();
    proxy.write("real", ALICE);
    fs::set_permissions(proxy.path("real"), fs::Permissions::from_mode(0o644)).unwrap();
    symlink("real", proxy.path("users")).unwrap();
    add_user(&proxy, "bob", "password").fails(0, &["every user of this machine can read"]);
    assert!(proxy.path("users").is_symlink() && read(&proxy, "real").contains("bob:$2y$10$"));
    assert_eq!(fs::metadata(proxy.path("real")).unwrap().mode() & 0o777, 0o644);

    for other in ["real", "doorstep.toml"] {
        let before = read(&proxy, other);
        run(doorstep(&["token", "add", "a", "--file"]).arg(proxy.path(other))).fails(1, &["not a file of tokens"]);
        assert_eq!(read(&proxy, other), before);
    }
}

#[test]
fn runs_at_once_lose_nothing() {
    let proxy = prepare();
    std::thread::scope(|scope| {
        for name in 'a'..='h' {
            let proxy = &proxy;
            scope.spawn(move || assert_eq!(run(&mut proxy.command(&["token", "add", &name.to_string()])).code, 0));
        }
    });
    assert_eq!(read(&proxy, "tokens").lines().count(), 8);
}

#[test]
fn the_file_must_be_plain_from_the_settings() {
    run(&mut with_keys("").command(&["user", "list"])).fails(2, &["no auth.users_file", "--file"]);
    let second = "[apps.two]\nlisten = '127.0.0.1:2'\nupstream = 'echo'\nauth.users_file = 'others'";
    let proxy = with_keys(&format!("auth.users_file = 'users'\n{second}"));
    proxy.write("others", ALICE);
    run(&mut proxy.command(&["user", "list"])).fails(2, &["--app: two, web"]);
    assert_eq!(run(&mut proxy.command(&["user", "list", "--app", "two"])).out, "alice\n");
}

#[test]
fn settings_without_an_app_ask_for_the_file() {
    for text in ["", "[defaults]\nauth.users_file = 'users'"] {
        let proxy = prepare();
        proxy.write("doorstep.toml", text);
        run(&mut proxy.command(&["user", "list"])).fails(2, &["no app has auth.users_file", "--file"]);
    }
}

#[test]
fn a_user_and_a_token_cannot_share_a_name() {
    let proxy = prepare();
    proxy.write("users", ALICE);
    run(&mut proxy.command(&["token", "add", "alice"])).fails(1, &["has a user `alice`"]);
    run(proxy.command(&["token", "add", "alice"]).arg("--file").arg(proxy.path("tokens"))).fails(1, &["has a user"]);
    assert_eq!(run(&mut proxy.command(&["token", "add", "backup"])).code, 0);
    add_user(&proxy, "backup", "password").fails(1, &["has a token `backup`"]);
}

#[test]
fn a_stray_line_is_named() {
    let proxy = prepare();
    proxy.write("users", "# ours\n; family accounts\n");
    add_user(&proxy, "bob", "password").fails(1, &["line 2 is not NAME:HASH", "with #"]);
}

#[test]
fn a_token_that_cannot_be_shown_is_not_kept() {
    let proxy = prepare();
    let full = || Stdio::from(fs::File::options().write(true).open("/dev/full").unwrap());
    // Shut down and not only closed, since another test's child may hold a copy of the far end for a moment.
    let closed_pipe = || {
        let (near, _) = UnixStream::pair().unwrap();
        near.shutdown(Shutdown::Write).unwrap();
        Stdio::from(OwnedFd::from(near))
    };
    for (stdout, flag) in [(full(), None), (full(), Some("--json")), (closed_pipe(), None)] {
        let output = proxy.command(&["token", "add", "backup"]).args(flag).stdout(stdout).output().unwrap();
        assert_eq!((output.status.code(), &*read(&proxy, "tokens")), (Some(1), ""));
    }
}

#[test]
fn a_change_for_one_app_names_the_others_that_share_its_file() {
    let second = "[apps.two]\nlisten = '127.0.0.1:2'\nupstream = 'echo'\nauth.users_file = './users'";
    let proxy = with_keys(&format!("auth.users_file = 'users'\n{second}"));
    with_stdin(proxy.command(&["user", "add", "bob", "--app", "web"]), b"password").fails(0, &["share this file: two"]);
    let removed = run(&mut proxy.command(&["user", "remove", "bob", "--app", "two", "--json"]));
    assert_eq!(removed.json()["shared_with"], json!(["web"]));
}
