//! Routes for apps that share a listener.

use doorstep::kube_objects::exposure::routes;
use doorstep::kube_objects::exposure::rule::{Request, Verdict};
use serde_json::{Value, json};

use crate::Desk;

const BARE: &str = "manifests -c doorstep.toml";

/// Each app has a name, the paths of its URLs on one host, and more lines.
fn desk_with(apps: &[(&str, &str, &str)]) -> Desk {
    let mut text = "allow = '192.0.2.0/28'\n[defaults]\nlisten = '192.0.2.20:9119'\n".to_owned();
    for (name, paths, lines) in apps {
        let urls: Vec<_> = paths.split(' ').map(|path| format!("https://a.test{path}")).collect();
        text += &format!("[apps.{name}]\nupstream = 'echo'\npublic_url = {urls:?}\n{lines}\n");
    }
    let desk = Desk::new();
    desk.write("doorstep.toml", text);
    desk
}

fn wiki_and_api(wiki: &str, api: &str) -> Desk {
    desk_with(&[("wiki", "/", wiki), ("api", "/api", api)])
}

fn objects(desk: &Desk, flags: &str) -> Vec<Value> {
    desk.run(&format!("{BARE} --json {flags}")).ok().json()["items"].as_array().unwrap().clone()
}

#[test]
fn a_route_for_some_paths_also_publishes_the_sign_in_page() {
    let rules = |apps: &[(&str, &str, &str)]| {
        let objects = objects(&desk_with(apps), "--app admin");
        let routes = objects.last().unwrap()["spec"]["routes"].as_array().unwrap().clone();
        assert!(routes.iter().all(|route| route["middlewares"][0]["name"] == "lan"));
        routes.iter().map(|route| route["match"].as_str().unwrap()).collect::<String>()
    };
    let keys = "cluster.path_prefix = '/x/admin'\ncluster.middleware = 'lan'";
    let guarded = format!("{keys}\nauth.users_file = 'users'");
    assert!(rules(&[("admin", "/x", &guarded)]).contains("PathPrefix(`/x/.doorstep/`)"));
    assert!(!rules(&[("admin", "/x", keys)]).contains(".doorstep"));
    // Where another app has the page, this one's is under its own prefix.
    let site = ("site", "/x", "listen = '192.0.2.20:9120'\nauth.users_file = 'users'");
    assert!(!rules(&[("admin", "/x", &guarded), site]).contains(".doorstep"));
}

#[test]
fn a_route_leaves_out_its_siblings_paths_and_keeps_its_rank() {
    let desk = wiki_and_api("", "strip_prefix = true");
    for flags in ["", "--app wiki"] {
        let rule = &objects(&desk, flags).pop().unwrap()["spec"]["routes"][0];
        assert_eq!(rule["match"], "Host(`a.test`) && !(Path(`/api`) || PathPrefix(`/api/`))");
        assert_eq!(rule["priority"], "Host(`a.test`)".len());
    }
    let api = objects(&desk, "--app api");
    let kinds: Vec<_> = api.iter().map(|object| &object["kind"]).collect();
    assert_eq!(json!(kinds), json!(["Service", "EndpointSlice", "ServersTransport", "IngressRoute"]));
    assert_eq!(api[3]["spec"]["routes"][0].get("middlewares"), None, "doorstep strips the prefix");
    assert!(desk.run(&format!("{BARE} --app api")).ok().stderr.contains("the route of wiki must leave out"));
}

#[test]
fn each_path_matches_only_the_route_of_the_app_that_doorstep_chooses() {
    const PATHS: [&str; 9] = ["/", "/a", "/a-b", "/a.b", "/ab", "/a/a", "/a/b", "/a/b/c", "/b/a"];
    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..20 {
        let owners: Vec<_> = PATHS.iter().map(|path| (*path, random.choice(["x", "y", "z", ""]).unwrap())).collect();
        let paths_of = |app| owners.iter().filter(|it| it.1 == app).map(|it| it.0).collect::<Vec<_>>().join(" ");
        let paths = ["x", "y", "z"].map(|app| (app, paths_of(app)));
        let apps: Vec<_> =
            paths.iter().filter(|it| !it.1.is_empty()).map(|(app, paths)| (*app, &**paths, "")).collect();
        let made = objects(&desk_with(&apps), "");
        let routes = routes(&made, "");
        for path in PATHS.iter().flat_map(|path| ["", "/", "x", "/x"].map(|end| format!("{path}{end}"))) {
            let covers = |prefix: &str| prefix == "/" || format!("{path}/").starts_with(&format!("{prefix}/"));
            let chosen = owners.iter().filter(|it| !it.1.is_empty() && covers(it.0)).max_by_key(|it| it.0.len());
            let request = Request { host: "a.test", path: Some(&path), assumed: &[] };
            let matching = routes.iter().filter(|route| route.rule.matches(&request) == Verdict::Yes);
            let mut names: Vec<_> = matching.map(|route| route.object.name.trim_end_matches("-doorstep")).collect();
            names.dedup();
            assert_eq!(names, Vec::from_iter(chosen.map(|it| it.1)), "{path} among {apps:?}");
        }
    }
}

#[test]
fn apps_with_ports_of_their_own_get_the_released_rules() {
    let desk = wiki_and_api("", "listen = '192.0.2.20:9120'\ncluster.middleware = 'login'");
    let rule = &objects(&desk, "").pop().unwrap()["spec"]["routes"][0];
    assert_eq!((&rule["match"], rule.get("priority")), (&json!("Host(`a.test`)"), None));
}

#[test]
fn siblings_differ_in_their_guards_only_if_the_guarded_one_has_its_own_login() {
    let (login, own) = ("cluster.middleware = 'login'", "auth.users_file = 'users'");
    for (guarded, other, difference) in [
        (login, "", "wiki lacks api's middleware login"),
        ("cluster.middleware = 'limit,login'", "cluster.middleware = 'limit'", "middleware login"),
        (&format!("{login}\nlogin = 'app'"), own, "middleware login"),
        (
            "cluster.entrypoint = 'lan'",
            "cluster.entrypoint = 'lan,websecure'",
            "only wiki is on the entry point websecure",
        ),
        (login, "cluster.route = 'none'", "middleware login"),
        ("login = 'traefik'\ncluster.route = 'none'", "", "of its own route"),
        (
            "cluster = { namespace = 'a', middleware = 'login' }",
            &format!("{own}\ncluster = {{ namespace = 'b', middleware = 'login' }}"),
            "a-login",
        ),
        ("cluster = { route = 'ingress', ingress_class = 'inner' }", own, "only wiki is on the entry point websecure"),
    ] {
        for flags in ["", "--app api", "--app wiki"] {
            let run = |guarded: &str| wiki_and_api(other, guarded).run(&format!("{BARE} {flags}"));
            let refusal = run(guarded);
            assert!(refusal.stderr.contains("give api a port of its own"), "{}", refusal.stderr);
            refusal.fails(2, difference);
            run(&format!("{guarded}\n{own}")).ok();
            run(&format!("{guarded}\nlisten = '192.0.2.20:9120'")).ok();
        }
    }
}

#[test]
fn flags_count_only_for_the_apps_that_they_are_given_for() {
    let desk = wiki_and_api("", "");
    desk.run(&format!("{BARE} --middleware login")).ok();
    desk.run(&format!("{BARE} --app api --middleware login")).fails(2, "wiki lacks api's middleware login");
    let desk = wiki_and_api("cluster.middleware = 'login'", "cluster.middleware = 'apps/login'");
    desk.run(&format!("{BARE} --app api -n apps")).ok();
}

#[test]
fn siblings_on_different_hosts_need_not_agree() {
    let desk = wiki_and_api("", "cluster.middleware = 'login'");
    desk.write("doorstep.toml", desk.read("doorstep.toml").replace("a.test/api", "b.test/api"));
    assert_eq!(objects(&desk, "").pop().unwrap()["spec"]["routes"][0]["match"], "Host(`a.test`)");
}

#[test]
fn a_kind_that_cannot_leave_a_path_out_warns_or_is_refused() {
    for flags in ["--route ingress", "--route gateway --gateway edge"] {
        let command = format!("{BARE} {flags}");
        assert!(wiki_and_api("", "").run(&command).ok().stderr.contains("cannot leave out a.test/api"));
        wiki_and_api("", "cluster.path_prefix = '/api/hook'").run(&command).fails(2, "would publish all of api");
        let deeper = [("wiki", "/", ""), ("api", "/api", ""), ("v1", "/api/v1", "cluster.path_prefix = '/api/v1/x'")];
        desk_with(&deeper).run(&format!("{command} --app wiki")).fails(2, "would publish all of v1");
    }
    wiki_and_api("cluster.route = 'ingress'", "cluster.route = 'none'").run(BARE).fails(2, "would publish all of api");
    wiki_and_api("", "").run(&format!("{BARE} --route contour --cert-secret wild")).fails(2, "would serve neither");
    assert!(wiki_and_api("cluster.route = 'none'", "").run(BARE).ok().stderr.contains("a.test/api belongs to api"));
}

#[test]
fn no_route_is_written_for_paths_that_are_or_may_be_a_siblings() {
    wiki_and_api("cluster.path_prefix = '/api/hook'", "").run(BARE).fails(2, "a.test/api/hook belongs to api");
    let broken = desk_with(&[("wiki", "/", ""), ("api", "/api?x", "")]);
    broken.run(&format!("{BARE} --app wiki")).fails(2, "api has the same listener but no valid public_url");
}

#[test]
fn a_middleware_that_seems_to_strip_the_path_gets_a_warning() {
    let desk = desk_with(&[("api", "/api", "cluster.middleware = 'strip-api'")]);
    assert_eq!(desk.run(BARE).ok().stderr, "");
    assert!(desk.run(&format!("{BARE} --strip-prefix")).ok().stderr.contains("doorstep needs the whole path"));
}
