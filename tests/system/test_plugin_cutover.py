"""A move from start to end. The tests play Flux, Argo CD, Helm and the kubelet; the other controllers are real."""

import hashlib
import json
import os
import time

import pytest

from support.cluster import schemaless_crd
from support.plugin import FLUX, LOCAL_EXEC, Space, flux_labels, make, service, start_controllers
from support.waiting import wait_for

NOTES = {"app": "notes"}
VOLUMES = [{"name": "data", "persistentVolumeClaim": {"claimName": "notes-data"}}]
CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
KINDS = {"deployment": "apps_Deployment", "claim": "_PersistentVolumeClaim", "secret": "_Secret", "service": "_Service"}
CLOCK_SKEW = 120


@pytest.fixture(scope="module", autouse=True)
def furnished(cluster):
    cluster.install_upstream_crds("flux", "argocd")
    start_controllers(cluster, "deployment", "replicaset", "statefulset")


@pytest.fixture
def space(cluster):
    return Space(cluster)


def workload(kind, meta, volumes, **spec):
    container = {"name": "app", "image": "notes", "envFrom": [{"secretRef": {"name": "notes-keys"}}]}
    template = {"metadata": {"labels": NOTES}, "spec": {"containers": [container], "volumes": volumes}}
    return make("apps/v1", kind, "notes", meta, spec={"selector": {"matchLabels": NOTES}, "template": template, **spec})


def app(meta, replicas=1):
    return {
        "deployment": workload("Deployment", meta, VOLUMES, replicas=replicas),
        "claim": make("v1", "PersistentVolumeClaim", "notes-data", meta, spec=CLAIM_SPEC),
        "secret": make("v1", "Secret", "notes-keys", meta, stringData={"token": "hunter2"}),
        "service": service("notes", meta, selector=NOTES),
    }


def flux_applies(space, objects):
    space.apply(*objects.values(), manager="kustomize-controller")
    space.set_inventory(inventory(space, objects))


def inventory(space, objects):
    return [f"{space.name}_{found['metadata']['name']}_{KINDS[key]}" for key, found in objects.items()]


def plan(tmp_path, *objects):
    path = tmp_path / "next.yaml"
    path.write_text("\n---\n".join(map(json.dumps, objects)))
    return f"--next={path}"


def cutover(space, *flags, step, ok=False, target="deployment/notes"):
    code, report = space.report("cutover", target, *flags)
    assert (report["step"], report["ok"], code) == (step, ok, 0 if ok else 1), report
    return report


def names(objects):
    return {f"{found['kind']}/{found['name']}" for found in objects}


def test_a_move_under_flux(space, tmp_path):
    objects = app({"labels": flux_labels(space.name)})
    flux_applies(space, objects)
    wait_for("the app's pod", lambda: space.get("pods")["items"])
    to_pi = service("notes-doorstep")

    # Protection that arrives in the same change as the removal never reaches the live claim.
    report = cutover(space, plan(tmp_path, to_pi, objects["secret"]), step=1)
    assert not report["next"]["passed"]
    assert names(report["next"]["pruned"]) == {"Deployment/notes", "PersistentVolumeClaim/notes-data", "Service/notes"}
    assert len(report["problems"]) == 3
    space.paste(report["commands"])

    space.add_pod("backup", {}, volumes=VOLUMES)
    space.add_pod("same-labels", {**NOTES, "role": "cache"})
    scale, wait = cutover(space, step=2)["commands"]
    space.paste([scale, wait])
    assert cutover(space, step=2)["problems"] == [f"Pod {space.name}/backup still mounts notes-data."]
    space.set_status("pod/backup", phase="Succeeded")

    volume = tmp_path / "volume"
    (volume / "lost+found").mkdir(parents=True)
    (volume / "pages").mkdir()
    for name in ["notes.db", ".hidden", "pages/a b", "pages/back\\slash", "pages/two\nlines"]:
        (volume / name).write_bytes(os.urandom(100_000))
    create, *fetch, delete, verify = cutover(space, step=3)["commands"]
    space.paste([create])
    space.mark_ready("notes-doorstep-copy")
    space.cluster.run("bash", "-ec", LOCAL_EXEC + "\n".join(fetch), env={"VOLUME": str(volume)}, cwd=tmp_path)
    copy = [f"--verify={tmp_path / 'notes-data'}", f"--sums={tmp_path / 'notes.sha256'}"]
    swap = plan(tmp_path, to_pi, objects["claim"], objects["secret"])
    assert cutover(space, *copy, swap, step=3)["commands"] == [delete]
    space.paste([delete])
    printed = space.cluster.run("sh", "-c", verify, cwd=tmp_path, check=False).stdout
    assert "--verify passed: 5 files the same" in printed

    database = tmp_path / "notes-data/notes.db"
    original = database.read_bytes()
    database.write_bytes(original[:70_000] + bytes([original[70_000] ^ 1]) + original[70_001:])
    assert cutover(space, *copy, swap, step=4)["verify"]["differing"] == ["notes.db"]
    database.write_bytes(original)

    cutover(space, *copy, step=5)
    cutover(space, swap, step=3)
    report = cutover(space, *copy, swap, step=5, ok=True)
    assert names(report["next"]["pruned"]) == {"Service/notes"}
    assert names(report["next"]["left_behind"]) == {"Deployment/notes"}
    space.add_pod("latecomer", {}, volumes=VOLUMES)
    cutover(space, *copy, swap, step=2)
    space.kubectl("delete", "pod/latecomer", "service/notes")

    flux_applies(space, {"claim": objects["claim"], "secret": objects["secret"], "service": to_pi})
    report = cutover(space, step=6)
    assert "paused" in report["problems"][0]
    space.paste(report["commands"])
    assert "notes-data" in cutover(space, step=None, ok=True)["advice"][1]
    assert len(space.get("pvc,secrets")["items"]) == 2

    misspelt = space.plugin("cutover", "deployment/note")
    assert (misspelt.returncode, "does not exist" in misspelt.stderr) == (1, True)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_listing_from_before_the_stop_fails(space, tmp_path, kind):
    target = f"{kind.lower()}/notes"
    space.apply(workload(kind, {}, VOLUMES, replicas=1), app({})["claim"])
    wait_for("the app's pod", lambda: space.get(target).get("status", {}).get("replicas"))
    # The API's times are whole seconds, and the start must not be mistaken for the stop.
    running = int(time.time()) + 2
    wait_for("a later second", lambda: time.time() >= running)
    space.paste(cutover(space, step=2, target=target)["commands"])
    wait_for("the controller's report", lambda: not space.get(target)["status"].get("replicas"))

    (tmp_path / "db").write_bytes(b"old")
    sums = tmp_path / "sums"
    sums.write_text(f"{hashlib.sha256(b'old').hexdigest()}  db\n")
    copy = [f"--verify={tmp_path}", f"--sums={sums}"]
    cutover(space, *copy, step=5, target=target)
    os.utime(sums, (running - CLOCK_SKEW - 1,) * 2)
    assert "data may be newer" in cutover(space, *copy, step=4, target=target)["problems"][0]


def test_protection_that_flux_would_undo_does_not_count(space):
    flux_applies(space, app({"labels": flux_labels(space.name)}))
    space.kubectl("annotate", "pvc/notes-data", f"{FLUX}/prune=disabled")
    space.kubectl("label", "secret/notes-keys", "deployment/notes", f"{FLUX}/ssa=Ignore")
    report = cutover(space, step=1)
    assert ["plain kubectl" in problem for problem in report["problems"]] == [True, False]
    assert "notes-keys has `ssa: Ignore`" in report["problems"][1]
    space.paste(report["commands"])
    cutover(space, step=2)


def test_a_plan_is_read_as_flux_would_apply_it(space, tmp_path):
    objects = app({"labels": flux_labels(space.name), "annotations": {f"{FLUX}/prune": "DISABLED"}})
    space.apply(*objects.values(), make("v1", "PersistentVolumeClaim", "other", spec=CLAIM_SPEC))
    ids = [*inventory(space, objects), f"_{space.name}__Namespace", f"{space.name}_other__PersistentVolumeClaim"]
    space.set_inventory(ids, targetNamespace=space.name)
    namespace = make("v1", "Namespace", space.name)
    other = make("v1", "PersistentVolumeClaim", "other", {"namespace": "overridden"})

    def forecast(*kept):
        return cutover(space, plan(tmp_path, *kept), step=1)["next"]

    assert "every claim in it" in forecast(other)["problems"][0]
    assert "other would be deleted" in forecast(namespace)["problems"][0]
    result = forecast(namespace, other)
    assert (result["passed"], result["pruned"]) == (True, [])
    assert "notes-data leaves Git" in result["warnings"][0]

    space.kubectl("delete", "kustomization/apps")
    assert "is unknown" in forecast(namespace, other)["problems"][0]


def test_a_plan_that_kustomize_has_miswired_fails(space, tmp_path):
    space.apply(workload("Deployment", {}, [], replicas=0))
    settings = tmp_path / "doorstep.toml"
    settings.write_text(
        'allow = ["10.77.0.1"]\n[apps.notes]\nlisten = "10.77.0.2:9119"\nupstream = "127.0.0.1:9119"\n'
        'public_url = "https://notes.example.org"\nproxy_protocol = true\n'
    )
    space.cluster.run("doorstep", "manifests", "-c", settings, "-n", space.name, "--out", tmp_path / "pi")

    def render(ok, **kustomization):
        (tmp_path / "kustomization.yaml").write_text(json.dumps({"resources": ["pi"], **kustomization}))
        (tmp_path / "next.yaml").write_text(space.cluster.run("kustomize", "build", tmp_path).stdout)
        return cutover(space, f"--next={tmp_path / 'next.yaml'}", step=5, ok=ok)["next"]

    assert len(render(True, labels=[{"pairs": NOTES}])["warnings"]) == 1  # That no GitOps tool owns the app.
    [selector] = render(False, commonLabels=NOTES)["problems"]
    assert "has a selector" in selector
    label, backend = render(False, namePrefix="prod-")["problems"]
    assert "service-name=prod-notes-doorstep" in label
    assert "points at Service notes-doorstep" in backend

    def replace(kind, path):
        operation = {"op": "replace", "path": path, "value": "prod-notes-doorstep"}
        return {"target": {"kind": kind}, "patch": json.dumps([operation])}

    patches = [
        replace("EndpointSlice", "/metadata/labels/kubernetes.io~1service-name"),
        replace("IngressRouteTCP", "/spec/routes/0/services/0/name"),
    ]
    transport, option = render(False, namePrefix="prod-", patches=patches)["problems"]
    assert ("ServersTransportTCP" in transport, "TLSOption" in option) == (True, True)


def owned_by(api_version, kind, name):
    return {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": "1"}]}


def test_a_plan_may_not_prune_what_takes_data_along(space, tmp_path):
    """A ConfigMap stands for a SealedSecret, and a Service for a database's custom resource."""
    objects = app({"labels": flux_labels(space.name)})
    del objects["secret"]
    flux_applies(space, objects)
    elsewhere = Space(space.cluster)
    elsewhere.apply(
        make("v1", "PersistentVolumeClaim", "far", {"labels": flux_labels(space.name, "db")}, spec=CLAIM_SPEC)
    )
    space.set_inventory([], name="db")
    parents = {
        "far": make(f"{FLUX}/v1", "Kustomization", "db"),
        "near": service("db"),
        "notes-keys": make("v1", "ConfigMap", "sealed"),
    }
    space.apply(
        parents["near"],
        parents["notes-keys"],
        make("v1", "PersistentVolumeClaim", "near", owned_by("v1", "Service", "db"), spec=CLAIM_SPEC),
        make("v1", "Secret", "notes-keys", owned_by("v1", "ConfigMap", "sealed")),
    )
    ids = [f"db_{FLUX}_Kustomization", "db__Service", "sealed__ConfigMap"]
    space.set_inventory([*inventory(space, objects), *(f"{space.name}_{entry}" for entry in ids)])

    def forecast(*flags, without=None):
        kept = [parent for child, parent in parents.items() if child != without]
        return cutover(space, plan(tmp_path, objects["claim"], *kept), *flags, step=1)["next"]

    assert forecast()["passed"]
    for child in parents:
        result = forecast(without=child)
        assert (result["passed"], [f"/{child} along" in problem for problem in result["problems"]]) == (False, [True])

    space.bind("tenant", "--clusterrole=cluster-admin", may_list="deployments")
    assert any("claims outside" in warning for warning in forecast("--as=tenant")["warnings"])
    assert not forecast("--as=tenant", without="near")["passed"]


def test_under_force_a_plan_fails_just_when_the_api_would_refuse_its_claim(space, tmp_path):
    objects = app({"labels": flux_labels(space.name)})
    spec = objects["claim"]["spec"] = {**CLAIM_SPEC, "storageClassName": "fast", "volumeMode": "Filesystem"}
    flux_applies(space, objects)
    space.set_inventory(inventory(space, objects), force=True)
    space.patch("pvc/notes-data", {"spec": {"volumeName": "bound"}})
    space.set_status("pvc/notes-data", phase="Bound", capacity={"storage": "1Gi"})
    as_flux = ["--server-side", "--dry-run=server", "--field-manager=kustomize-controller", "-n", space.name]
    for planned, is_accepted in [
        (spec, True),
        ({**spec, "volumeName": "bound"}, True),
        ({**CLAIM_SPEC, "storageClassName": "fast"}, True),
        ({**spec, "resources": {"requests": {"storage": "1024Mi"}}}, True),
        ({**spec, "resources": {"requests": {"storage": "2Gi"}}}, True),
        (CLAIM_SPEC, False),
        ({**spec, "storageClassName": "slow"}, False),
        ({**spec, "accessModes": ["ReadWriteMany"]}, False),
        ({**spec, "resources": {"requests": {"storage": "1Mi"}}}, False),
    ]:
        claim = {**objects["claim"], "spec": planned}
        applied = space.cluster.apply(claim, *as_flux, check=False)
        result = cutover(space, plan(tmp_path, claim, objects["secret"]), step=1)["next"]
        assert ("is invalid" not in applied.stderr, result["passed"]) == (is_accepted, is_accepted), applied.stderr


def test_the_clean_up_waits_while_it_would_take_the_claim(space):
    objects = app({"labels": flux_labels(space.name)}, replicas=0)
    objects["claim"]["metadata"].update(owned_by("apps/v1", "Deployment", "notes"))
    space.apply(objects.pop("deployment"), service("notes-doorstep"))
    flux_applies(space, objects)
    [release] = cutover(space, step=6)["commands"]
    space.paste([release])
    [delete] = cutover(space, step=6)["commands"]
    assert delete.startswith("kubectl delete deployment")


@pytest.mark.parametrize("tracking", ["annotation", "label"])
def test_a_move_under_argo_cd(space, tmp_path, tracking):
    objects = app({"labels": {"app.kubernetes.io/instance": space.name}}, replicas=0)
    resources = []
    for key, found in objects.items():
        (group, kind), name = KINDS[key].split("_"), found["metadata"]["name"]
        resources.append({"group": group, "kind": kind, "namespace": space.name, "name": name})
        annotations = found["metadata"]["annotations"] = {"argocd.argoproj.io/sync-options": "Replace=true"}
        if tracking == "annotation":
            annotations["argocd.argoproj.io/tracking-id"] = f"{space.name}:{group}/{kind}:{space.name}/{name}"
    space.apply(*objects.values())
    space.set_application({"resources": resources}, syncPolicy={"automated": {"prune": True}})

    without_claim = plan(tmp_path, objects["secret"])
    report = cutover(space, without_claim, step=1)
    assert not report["next"]["passed"]
    assert report["owner"] == {
        "group": "argoproj.io",
        "kind": "Application",
        "namespace": space.name,
        "name": space.name,
    }
    space.paste(report["commands"])
    assert cutover(space, without_claim, step=3)["next"]["passed"]
    options = space.get("pvc/notes-data")["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]
    assert options == "Replace=true,Prune=false,Delete=false"

    # A claim that left Git too, unprotected, would go with the next sync.
    space.kubectl("annotate", "pvc/notes-data", "argocd.argoproj.io/sync-options-")
    resources[0]["requiresPruning"] = resources[1]["requiresPruning"] = True
    space.patch(f"application/{space.name}", {"status": {"resources": resources}})
    cutover(space, step=1)
    space.apply(service("pi"))
    [protect] = cutover(space, "--service=pi", step=6)["commands"]
    space.paste([protect])

    delete, resume = cutover(space, "--service=pi", step=6)["commands"]
    space.paste([delete])
    assert cutover(space, "--service=pi", step=None, ok=True)["commands"] == [resume]
    space.paste([resume])
    assert space.get("application", space.name)["spec"]["syncPolicy"]["automated"] == {"prune": True, "enabled": True}
    assert cutover(space, "--service=pi", step=None, ok=True)["commands"] == []


def test_helm_keeps_only_what_its_chart_protects(space, tmp_path):
    release = {"meta.helm.sh/release-name": "notes"}
    space.apply(*app({"annotations": release}, replicas=0).values(), manager="helm")
    space.kubectl("annotate", "pvc/notes-data", "secret/notes-keys", "helm.sh/resource-policy=keep")
    uninstalled = plan(tmp_path, service("notes-doorstep"))
    assert not cutover(space, uninstalled, step=1)["next"]["passed"]
    kept = {"annotations": {**release, "helm.sh/resource-policy": "keep"}}
    space.apply(*app(kept, replicas=0).values(), manager="helm")
    assert cutover(space, uninstalled, step=3)["next"]["passed"]

    def add_claim(name, of, step):
        meta = {"annotations": {"meta.helm.sh/release-name": of}}
        space.apply(make("v1", "PersistentVolumeClaim", name, meta, spec=CLAIM_SPEC), manager="helm")
        return cutover(space, uninstalled, step=step)["next"]

    assert add_claim("unrelated", of="wiki", step=3)["passed"]
    assert "notes-postgres would be deleted" in add_claim("notes-postgres", of="notes", step=1)["problems"][0]


def test_a_flux_helm_release_is_suspended_and_followed_to_its_kustomization(space, tmp_path):
    group = "helm.toolkit.fluxcd.io"
    space.cluster.install_crds(schemaless_crd(f"{group}/v2", "HelmRelease"))
    release = make(f"{group}/v2", "HelmRelease", "notes", {"labels": flux_labels(space.name)}, spec={})
    marks = {
        "labels": {f"{group}/name": "notes", f"{group}/namespace": space.name},
        "annotations": {"meta.helm.sh/release-name": "notes"},
    }
    space.apply(release, *app(marks, replicas=0).values(), manager="helm-controller")
    space.set_inventory([f"{space.name}_notes_{group}_HelmRelease"])
    to_pi = service("notes-doorstep")
    assert cutover(space, plan(tmp_path, release, to_pi), step=1)["next"]["pruned"] == []
    report = cutover(space, plan(tmp_path, to_pi), step=1)
    assert (report["next"]["passed"], report["commands"]) == (False, [])

    marks["annotations"]["helm.sh/resource-policy"] = "keep"
    space.apply(*app(marks, replicas=0).values(), manager="helm-controller")
    space.paste(cutover(space, step=1)["commands"])
    forecast = cutover(space, plan(tmp_path, to_pi), step=3)["next"]
    assert (forecast["passed"], names(forecast["pruned"])) == (True, {"HelmRelease/notes"})
    assert "Service/notes" in names(forecast["left_behind"])

    space.kubectl("delete", "helmrelease/notes")
    space.apply(to_pi)
    space.paste(cutover(space, step=6)["commands"])
    cutover(space, step=None, ok=True)
    assert space.kubectl("get", "deployments,services,pvc,secrets", "--output=name").split() == [
        "service/notes-doorstep",
        "persistentvolumeclaim/notes-data",
        "secret/notes-keys",
    ]


def test_a_stateful_set_must_retain_its_claims(space):
    templates = [{"metadata": {"name": "data"}, "spec": CLAIM_SPEC}]
    policy = {"whenScaled": "Delete"}
    claims = ["data-notes-0", "data-notes-1", "data-notes-cache-0"]
    space.apply(
        workload("StatefulSet", {}, [], volumeClaimTemplates=templates, persistentVolumeClaimRetentionPolicy=policy),
        *(make("v1", "PersistentVolumeClaim", name, spec=CLAIM_SPEC) for name in claims),
    )
    for step in [1, 2]:
        space.paste(cutover(space, step=step, target="sts/notes")["commands"])
    space.paste(cutover(space, step=3, target="sts/notes")["commands"][:1])
    mounts = space.get("pod/notes-doorstep-copy")["spec"]["containers"][0]["volumeMounts"]
    assert {mount["mountPath"]: mount["readOnly"] for mount in mounts} == {f"/data/{name}": True for name in claims[:2]}


def test_what_cannot_be_read_is_an_error(space):
    space.apply(*app({}, replicas=0).values())
    space.kubectl("create", "role", "reader", "--verb=get,list", "--resource=deployments,pvc,secrets")
    space.bind("reader", "--role=reader", may_list="deployments")
    done = space.plugin("cutover", "deploy/notes", "--as=reader")
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot list pods" in done.stderr
