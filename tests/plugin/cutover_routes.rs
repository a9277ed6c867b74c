//! `--next` compares the live route with the planned one, and no printed command uncovers a weaker route.

use serde_json::{Value, json};

use crate::moving::{ALL_CHECKS, assert_says};
use crate::objects::{
    claim, deployment, from_chart, from_flux, ingress_route, kustomization, login, of_traefik_2, old_service, paused,
    service_to_pi,
};
use crate::server::{Server, failure, object};

const HOST: &str = "Host(`notes.example.org`)";

fn old_route(parts: &[Value]) -> Value {
    ingress_route("notes", HOST, &["login"], "notes", parts)
}

fn new_route(rule: &str, middlewares: &[&str]) -> Value {
    ingress_route("notes-doorstep", rule, middlewares, "notes-doorstep", &[])
}

/// Flux applies the old route and its login. `more` is in the cluster too.
fn under_flux(more: &[Value]) -> Server {
    let ids =
        ["notes_apps_Deployment", "notes__Service", "notes_traefik.io_IngressRoute", "login_traefik.io_Middleware"];
    let app = [deployment(&[from_flux(), paused()]), claim("data", &[]), old_service(&[]), old_route(&[]), login()];
    Server::moving(&[&app[..], &[kustomization(&ids)], more].concat())
}

/// What `--next` says of a plan with the new Service and these objects.
fn next(server: &Server, planned: &[Value]) -> Value {
    server.plan(&[&[service_to_pi()], planned].concat());
    server.cutover(ALL_CHECKS, 5)["next"].clone()
}

#[test]
fn a_plan_that_drops_the_middleware_or_has_the_wrong_host_is_not_safe_to_merge() {
    let server = under_flux(&[]);
    for (route, loss) in [
        (new_route(HOST, &[]), "After the merge, notes.example.org loses the middleware apps/login."),
        (
            new_route("Host(`notes-test.example.org`)", &["login"]),
            "After the merge, notes.example.org is no longer served.",
        ),
    ] {
        assert_eq!(next(&server, &[route, login()])["problems"], json!([loss]));
        let run = server.run(&format!("cutover deploy/notes {ALL_CHECKS}"));
        assert!(run.code == 1 && run.stdout.contains(loss) && !run.stdout.contains("Safe to merge"), "{}", run.stdout);

        let allowed = server.cutover(&format!("{ALL_CHECKS} --allow-weaker"), 5);
        assert_eq!((&allowed["ok"], &allowed["next"]["losses"]), (&json!(true), &json!([loss])));
        assert_says(&allowed["next"]["warnings"], loss);
    }
    assert_eq!(next(&server, &[new_route(HOST, &["login"]), login()])["passed"], true);
    assert_says(&next(&server, &[login()])["problems"], "no longer served");
}

#[test]
fn allow_weaker_excuses_no_loss_of_data() {
    let server = under_flux(&[kustomization(&["notes_apps_Deployment", "data__PersistentVolumeClaim"])]);
    server.plan(&[service_to_pi()]);
    assert_eq!(server.cutover(&format!("{ALL_CHECKS} --allow-weaker"), 5)["ok"], false);
}

#[test]
fn the_middleware_itself_must_stay_as_it_is() {
    let (server, route) = (under_flux(&[]), new_route(HOST, &["login"]));
    let emptied = object("Middleware", "login", &[json!({"spec": {"compress": {}}})]);
    for planned in [vec![route.clone()], vec![route, emptied]] {
        assert_says(&next(&server, &planned)["problems"], "changes or deletes the middleware apps/login");
    }
}

#[test]
fn neither_an_old_route_that_stays_nor_a_new_one_applied_early_hides_a_loss() {
    let longer = format!("{HOST} && PathPrefix(`/`)");
    let early = under_flux(&[service_to_pi(), new_route(&longer, &[])]);
    assert_says(&next(&early, &[new_route(&longer, &[]), login()])["problems"], "loses the middleware");
    let staying = ingress_route("notes", &longer, &["login"], "notes", &[]);
    let server = under_flux(std::slice::from_ref(&staying));
    assert_says(&next(&server, &[staying, new_route(HOST, &[]), login()])["problems"], "loses the middleware");
}

#[test]
fn a_route_to_another_service_counts_for_the_requests_that_it_takes() {
    let blocked = ingress_route("admin", &format!("{HOST} && PathPrefix(`/admin`)"), &[], "blocked", &[]);
    let ids = ["notes_apps_Deployment", "notes_traefik.io_IngressRoute", "admin_traefik.io_IngressRoute"];
    let server = under_flux(&[blocked.clone(), kustomization(&ids)]);
    assert_eq!(next(&server, &[new_route(HOST, &["login"]), blocked])["passed"], true);
    assert_says(&next(&server, &[new_route(HOST, &["login"])])["problems"], "notes.example.org/admin is published");

    let login_proxy = ingress_route("proxy", HOST, &[], "oauth2-proxy", &[]);
    let server = Server::moving(&[deployment(&[]), claim("data", &[]), old_service(&[]), login_proxy]);
    assert_says(&next(&server, &[new_route(HOST, &[])])["problems"], "notes.example.org is published");
}

#[test]
fn another_apps_route_is_not_compared_and_fewer_paths_are_a_warning() {
    let wiki = ingress_route("wiki-doorstep", "Host(`wiki.example.org`)", &[], "wiki-doorstep", &[]);
    let narrow = new_route(&format!("{HOST} && PathPrefix(`/api`)"), &["login"]);
    let result = next(&under_flux(&[]), &[narrow, login(), object("Service", "wiki-doorstep", &[]), wiki]);
    assert_eq!(result["problems"], json!([]));
    assert_says(&result["warnings"], "fewer paths at notes.example.org");
}

#[test]
fn routes_that_may_not_be_read_are_not_taken_to_be_kept() {
    let (server, planned) = (under_flux(&[]), [new_route(HOST, &["login"]), login()]);
    server.script("/apis/traefik.io/v1/ingressroutes", [failure(403, "forbidden")]);
    assert_says(&next(&server, &planned)["warnings"], "outside apps");
    server.script("/apis/traefik.io/v1/namespaces/apps/ingressroutes", [failure(403, "forbidden")]);
    assert_says(&next(&server, &planned)["problems"], "could not be compared: IngressRoute");
}

#[test]
fn no_command_deletes_an_old_route_that_alone_has_the_login() {
    for (middlewares, is_printed) in [(&["login"][..], true), (&[], false)] {
        let new = [service_to_pi(), new_route(HOST, middlewares), login(), claim("data", &[])];
        let chart = [from_chart()];
        let released = [&new[..], &[deployment(&chart), old_service(&chart), old_route(&chart)]].concat();
        let cutover = Server::holding(&released).cutover("", 6);
        let orphaned = [&new[..], &[old_route(&[from_flux()]), kustomization(&[])]].concat();
        let audit = Server::holding(&orphaned).run("audit --only flux-orphan --json").json();
        for report in [cutover, audit].map(|report| report.to_string()) {
            let seen = (report.contains("kubectl delete"), report.contains("loses the middleware apps/login"));
            assert_eq!(seen, (is_printed, !is_printed), "{report}");
        }
    }
}

#[test]
fn without_gitops_a_lost_login_holds_up_every_stage_of_the_swap() {
    let web = object("Service", "web", &[json!({"spec": {"selector": {"app": "notes"}}})]);
    let stages = [
        (vec![deployment(&[]), web], "delete Service apps/web"),
        (vec![deployment(&[])], "kubectl delete deployment"),
        (vec![], "The move is complete"),
    ];
    // The Service has another name than the workload, so that only the host leads to the old route.
    let old = ingress_route("old", HOST, &["login"], "web", &[]);
    let unrelated = ingress_route("wiki", "Host(`wiki.example.org`)", &["sso"], "gone", &[]);
    for (left, go_ahead) in stages {
        for (middlewares, flags, goes_on, is_named) in
            [(&[][..], "", false, true), (&[], "--allow-weaker", true, true), (&["login"], "", true, false)]
        {
            let routes = [old.clone(), unrelated.clone(), new_route(HOST, middlewares)];
            let server =
                Server::holding(&[&left[..], &routes, &[service_to_pi(), login(), claim("data", &[])]].concat());
            let run = server.run(&format!("cutover deploy/notes --json {flags}"));
            let seen = (run.stdout.contains(go_ahead), run.stdout.contains("loses the middleware apps/login"));
            assert_eq!((seen, run.code == 0), ((goes_on, is_named), goes_on && left.is_empty()), "{}", run.stdout);
        }
    }
}

#[test]
fn the_old_service_stays_while_the_new_route_has_another_host_or_cannot_be_read() {
    let app = [deployment(&[]), claim("data", &[]), old_service(&[]), old_route(&[]), login(), service_to_pi()];
    let server = Server::holding(&[&app[..], &[new_route("Host(`test.example.org`)", &["login"])]].concat());
    assert_says(&server.cutover("", 3)["problems"], "notes.example.org is no longer served");
    for path in ["/apis/traefik.io/v1/ingressroutes", "/apis/traefik.io/v1/namespaces/apps/ingressroutes"] {
        server.script(path, [failure(403, "forbidden")]);
    }
    let report = server.cutover("", 3);
    assert_says(&report["problems"], "could not be compared");
    assert!(!report.to_string().contains("delete Service"));
}

#[test]
fn a_workload_that_became_two_apps_is_compared_as_a_whole() {
    let admin = "Host(`admin.example.org`)";
    for (middlewares, step) in [(&["login"][..], Value::Null), (&[], json!(6))] {
        let server = Server::holding(&[
            ingress_route("old", HOST, &[], "web", &[]),
            ingress_route("old-admin", admin, &["login"], "web", &[]),
            new_route(HOST, &[]),
            ingress_route("notes-2-doorstep", admin, middlewares, "notes-2-doorstep", &[]),
            object("Service", "notes-2-doorstep", &[]),
            service_to_pi(),
            login(),
        ]);
        server.cutover("", step);
    }
}

#[test]
fn a_failed_plan_withholds_the_command_that_stops_the_app() {
    let running = deployment(&[json!({"spec": {"replicas": 1}})]);
    let server = Server::moving(&[running, claim("data", &[]), old_service(&[]), old_route(&[]), login()]);
    server.plan(&[service_to_pi(), new_route(HOST, &[])]);
    let report = server.cutover("--next next", 2);
    assert_eq!(report["commands"], json!([]));
    assert_says(&report["advice"], "kubectl doorstep import");
    assert!(!server.run("cutover deploy/notes --next next").stdout.contains("when the step is done"));
    assert_says(&server.cutover("--next next --allow-weaker", 2)["commands"], "--replicas=0");
}

#[test]
fn the_loss_of_a_bare_path_does_not_point_back_to_import() {
    let hook = |name, rule: &str, service| ingress_route(name, &format!("{HOST} && {rule}"), &[], service, &[]);
    let server = under_flux(&[hook("hook", "PathPrefix(`/api/`)", "notes")]);
    for (rule, is_bare) in [("(Path(`/api`) || PathPrefix(`/api/`))", true), ("PathPrefix(`/api`)", false)] {
        server.plan(&[service_to_pi(), login(), new_route(HOST, &["login"]), hook("new", rule, "notes-doorstep")]);
        let report = server.cutover(ALL_CHECKS, 5);
        assert_says(&report["advice"], "--allow-weaker");
        let says = |words| report.to_string().contains(words);
        assert_eq!((says("Only the bare path /api,"), says("doorstep import")), (is_bare, !is_bare), "{report:#}");
    }
}

#[test]
fn a_route_of_traefik_2_is_never_taken_to_be_kept() {
    let (old, new) = (old_route(&[of_traefik_2()]), new_route(HOST, &[]));
    let says = "traefik.containo.us cannot be read";
    let before = Server::moving(&[deployment(&[]), claim("data", &[]), old_service(&[]), old.clone()]);
    assert_says(&next(&before, std::slice::from_ref(&new))["problems"], says);
    for left in [vec![deployment(&[]), old_service(&[])], vec![deployment(&[])], vec![]] {
        let server =
            Server::holding(&[left, vec![claim("data", &[]), old.clone(), service_to_pi(), new.clone()]].concat());
        let run = server.run("cutover deploy/notes --json");
        assert_says(&run.json()["problems"], says);
        assert!(
            run.code == 1 && !run.stdout.contains("kubectl delete deploy") && !run.stdout.contains("delete Service")
        );
    }
}

#[test]
fn a_new_route_with_no_old_one_to_compare_with_needs_consent() {
    let (app, new) = ([deployment(&[]), claim("data", &[]), old_service(&[])], new_route(HOST, &[]));
    let applied_early = [&app[..], &[service_to_pi(), new.clone()]].concat();
    for objects in [&app[..], &applied_early] {
        let server = Server::moving(objects);
        assert_says(&next(&server, std::slice::from_ref(&new))["problems"], "none to compare with");
        assert_eq!(server.cutover(&format!("{ALL_CHECKS} --allow-weaker"), 5)["ok"], true);
    }
    let report = Server::holding(&applied_early).cutover("", 3);
    assert_says(&report["problems"], "none to compare with");
    assert!(!report.to_string().contains("delete Service"));
}

#[test]
fn ssa_ignore_pauses_a_workload_but_protects_no_claim() {
    let ignored = [from_flux(), json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/ssa": "Ignore"}}})];
    let inventory = kustomization(&["notes_apps_Deployment", "data__PersistentVolumeClaim"]);
    let server = Server::moving(&[deployment(&ignored), claim("data", &ignored), inventory]);
    server.plan(&[service_to_pi()]);
    let report = server.cutover(ALL_CHECKS, 1);
    assert_eq!(report["problems"].as_array().unwrap().len(), 1, "{report:#}");
    assert_says(&report["commands"], "prune=disabled");
    assert_says(&report["next"]["problems"], "PersistentVolumeClaim apps/data would be deleted");
}
