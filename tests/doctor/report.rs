//! The report itself.

use crate::mock::{self, response};
use crate::{Setup, free_address};

#[test]
fn text_from_the_app_stays_text() {
    const HOSTILE: &str = "\x1b[2J\u{9b}\u{202e}\rx\n  ok     forged";
    let refusal = mock::app(|request| response(if request.is_for_loopback() { 401 } else { 403 }, "", HOSTILE));
    let title = mock::app(|_| response(200, "", &format!("<title>{HOSTILE}</title>")));
    for app in [refusal, title, mock::app(|_| HOSTILE.into())] {
        let text = Setup::new(app).text();
        assert!(text.contains(r"\u{1b}[2J\u{9b}\u{202e}\rx"), "{text}");
        assert!(text.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)) && !text.contains("forged"));
    }
}

#[test]
fn an_endless_page_is_read_only_in_part() {
    let app = mock::raw(crate::listener(), |mut stream| {
        mock::answer_one(&mut stream, |_| "HTTP/1.1 200 OK\r\n\r\n<title>Camera</title>".into());
        let _ = std::io::copy(&mut std::io::Read::take(std::io::repeat(b'x'), 1 << 30), &mut stream);
    });
    Setup::new(app).doctor().has("anonymous_access", "risk", "200 \"Camera\"");
}

#[test]
fn every_app_is_examined_unless_one_is_picked() {
    let app = |name, upstream| format!("[apps.{name}]\nlisten = '{}'\nupstream = '{upstream}'\n", free_address());
    let file = format!("allow = '127.0.0.1'\n{}{}", app("down", free_address()), app("up", mock::healthy()));
    let setup = Setup::new("echo").with_file(&file);
    let report = setup.doctor();
    let faults: Vec<_> =
        report.lines.iter().filter(|line| line["result"] == "fault").map(|line| &line["app"]).collect();
    assert_eq!(faults, ["down"]);
    let text = String::from_utf8(setup.command("doctor").arg("--all").output().unwrap().stdout).unwrap();
    assert!(
        text.contains("\ndown\n") && text.contains("\nup\n") && text.contains("\nFound 1 fault and no risks;"),
        "{text}"
    );
    setup.with("app", "up").doctor().finds_only(&[]);
}

#[test]
fn ten_apps_get_what_needs_attention_and_a_line_each() {
    let page = |body: &'static str| mock::app(move |_| response(200, "", body));
    let app = |n| {
        let upstream = match n {
            0 | 1 => page("<title>Files</title>"),
            2 => page("<title>Photos</title>"),
            3 => page("<input type=password>"),
            _ => mock::healthy(),
        };
        format!("[apps.a{n}]\nlisten = '{}'\nupstream = '{upstream}'\n", free_address())
    };
    let setup = Setup::new("echo").with_file(&format!("allow = '::1'\n{}", (0..10).map(app).collect::<String>()));
    let text = setup.text();
    let times = |words| text.matches(words).count();
    assert_eq!(
        ["Turn on the app's login", "The same applies to a1.", "The fix is the same as for a0."].map(times),
        [1; 3],
        "{text}"
    );
    assert!(text.contains("\nRISK   a1  risk: anonymous_access; ") && text.contains("\n?      a9  "), "{text}");
    assert!(text.contains("\na3\n  ?      anonymous_access") && !text.contains("upstream_up"), "{text}");
    assert!(text.contains("Found no faults and 3 risks; 21 checks (?) could not be made."), "{text}");
    assert!(text.contains("` requires a login") && text.lines().count() < 45, "{text}");

    let checks = setup.doctor().lines;
    assert_eq!(checks.iter().filter(|line| line["id"] == "upstream_up").count(), 10);
    let all = String::from_utf8(setup.command("doctor").arg("--all").output().unwrap().stdout).unwrap();
    assert_eq!(all.lines().filter(|line| line.starts_with("  ") && !line.starts_with("   ")).count(), checks.len());
}

#[test]
fn the_summary_names_what_was_skipped() {
    let text = Setup::new("echo").with("skip", "clock,allow_list,clock").text();
    assert!(text.contains("\nSkipped: allow_list, clock.\n"), "{text}");
}

#[test]
fn invalid_settings_and_unknown_checks_exit_2() {
    for setup in [Setup::new("echo").with("allow", "192.0.2.1/24"), Setup::new("echo").with("skip", "nothing")] {
        assert_eq!(setup.command("doctor").arg("--json").output().unwrap().status.code(), Some(2));
    }
}

#[test]
fn the_manual_lists_every_check() {
    let refusal = Setup::new("echo").with("skip", "nothing").command("doctor").output().unwrap().stderr;
    let refusal = String::from_utf8(refusal).unwrap();
    let (ids, _) = refusal.split_once("[possible values: ").unwrap().1.split_once(']').unwrap();
    for id in ids.split(',').map(str::trim) {
        assert!(include_str!("../../docs/troubleshooting.md").contains(&format!("\n| `{id}` |")), "{id}");
    }
}
