use serde_json::{Value, json};

use super::*;

fn explain(keys: &str, flags: &[&str]) -> Value {
    let app = format!("[apps.web]\nlisten = '127.0.0.1:1'\nupstream = 'echo'\n{SITE}\n{keys}");
    let proxy = Proxy::prepare(&format!("allow = '127.0.0.1'\n{app}"));
    write_files(&proxy);
    run(proxy.command(&["explain", "--json", "--peer", "127.0.0.1"]).args(flags)).json()
}

fn has_header(report: &Value, name: &str, value: &str) -> bool {
    report["headers"].as_array().unwrap().contains(&json!([name, value]))
}

#[test]
fn explain_checks_passwords_and_tokens_against_the_files() {
    let with = |credentials: &str| explain(FILES, &["-H", &format!("Authorization: {credentials}")]);
    for (credentials, proof, user) in [(&*basic("alice:wonderland"), "password", "alice"), (BEARER, "token", "backup")]
    {
        let report = with(credentials);
        assert!(report["ok"] == true && report["admitted_by"] == proof && report["user"] == user, "{report}");
        assert!(has_header(&report, "Remote-User", user) && report["removed"] == json!(["Authorization"]), "{report}");
    }
    assert_eq!(with(&basic("alice:builder"))["reason"], "wrong_password");
    assert_eq!(explain(FILES, &[])["status"], 401);
    assert_eq!(
        explain(&format!("{FILES}\nauth.open_paths = '/hook'"), &["--path", "/hook"])["admitted_by"],
        "open_path"
    );
}

#[test]
fn explain_says_what_it_cannot_decide() {
    let cookie = explain(FILES, &["-H", "Cookie: __Host-doorstep_session_web=abc"]);
    let unreadable = explain("auth.tokens_file = 'missing'", &["-H", &format!("Authorization: {BEARER}")]);
    let service = explain("auth.forward = 'http://127.0.0.1:1/auth'", &["--path", "/a?b"]);
    for (report, words) in [(&cookie, "running proxy"), (&unreadable, "cannot read"), (&service, "127.0.0.1:1/auth")] {
        assert!(report["ok"] == false && report["verdict"] == "undecided", "{report}");
        assert!(report["message"].as_str().unwrap().contains(words), "{report}");
    }
    let asked = service["service_headers"].as_array().unwrap();
    assert!(asked.contains(&json!(["X-Original-Url", "https://app.example.org/a?b"])), "{service}");
}

#[tokio::test]
async fn a_token_in_the_path_is_masked() {
    let path = format!("/hook/{0}?key={0}", &BEARER["Bearer ".len()..]);
    for keys in [format!("{FILES}\nauth.open_paths = '/hook'"), "auth.forward = 'http://127.0.0.1:1/'".into()] {
        let rig = Rig::prepare(Wire::PLAIN, &format!("{SITE}\n{keys}"));
        for format in [&[][..], &["--json"]] {
            let out = rig.proxy.cli(&[&["explain", "--peer", "127.0.0.1", "--path", &path], format].concat()).await.out;
            assert!(
                out.contains("/hook/doorstep_token_***?key=doorstep_token_***") && !out.contains("0123456"),
                "{out}"
            );
        }
    }
}
