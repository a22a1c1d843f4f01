import codecs
import json
import re

import pytest

from berth.manifests.editor import to_yaml
from berth.sandbox.objects import namespace, pod
from kube.annotations import PROFILE, PROJECT, SCHEDULE, STAGE, WORKLOAD_CLASS
from kube.objects import dig
from runtime.files import MAX_FILE_BYTES
from tests.support.cli import berth
from tests.support.paths import EXAMPLES
from tests.support.specs import deployment, terms_of

BEFORE = """\
# The shop's front end.
apiVersion: apps/v1
kind: Deployment
metadata: {name: 'web'}
spec:
    template:
        metadata:
            annotations:
                joulie.io/workload-class: "performance"  # never throttle
        spec:
            volumes:
            - {name: key, secret: {secretName: key, defaultMode: 0644}}
            containers:
            - &app {name: app, image: web}
---
apiVersion: v1
kind: Service   # passes through
metadata:
  name: web
"""
ADDED = """\
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: joulie.io/power-profile
                      operator: NotIn
                      values:
                      - eco
"""
AFTER = BEFORE.replace("---\n", f"{ADDED}---\n")


def mutate(content, *flags):
    data = content if isinstance(content, bytes) else content.encode()
    return berth("mutate", "-f", "-", *flags, stdin=data)


def as_json(obj, *flags):
    result = mutate(json.dumps(obj, indent="\t"), "-o", "json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "saved",
    [
        BEFORE,
        AFTER,
        BEFORE.rstrip(),
        BEFORE.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + BEFORE.replace("---\n", "---\n\ufeff").encode(),
        BEFORE.encode("utf-16"),
        f"---\n---\n{BEFORE}--- \n\n---\n",
    ],
    ids=["clean", "second pass", "no last newline", "crlf", "bom", "utf-16", "empty documents"],
)
def test_only_lines_are_added_however_the_file_was_saved(saved):
    result = mutate(saved)

    assert (result.returncode, result.stderr, result.stdout) == (0, "", AFTER)


def test_several_objects_make_a_json_list():
    output = json.loads(mutate(BEFORE, "-o", "json").stdout)

    assert (output["kind"], len(output["items"])) == ("List", 2)
    volumes = output["items"][0]["spec"]["template"]["spec"]["volumes"]
    assert volumes[0]["secret"]["defaultMode"] == 0o644


def test_every_workload_kind_in_a_list_is_written_into():
    paths = {
        ("v1", "PodTemplate"): ("template",),
        ("v1", "ReplicationController"): ("spec", "template"),
        ("batch/v1", "Job"): ("spec", "template"),
        ("batch/v1", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
        **{
            ("apps/v1", kind): ("spec", "template")
            for kind in ("Deployment", "DaemonSet", "ReplicaSet", "StatefulSet")
        },
        ("example.com/v1", "Job"): ("spec", "template"),
    }
    items = []
    for (version, kind), path in paths.items():
        obj = {"spec": {"containers": []}}
        for step in reversed(path):
            obj = {step: obj}
        items.append({"apiVersion": version, "kind": kind, **obj})
    flags = ["--annotation", f"{WORKLOAD_CLASS}=eco"]

    *built_in, custom = as_json({"apiVersion": "v1", "kind": "List", "items": items}, *flags)[
        "items"
    ]

    assert custom == items[-1]
    for item, path in zip(built_in, paths.values(), strict=False):
        assert len(terms_of(dig(item, *path))) == 1


def test_the_annotation_flag_fills_in_and_never_overrides():
    flags = ["--annotation", f"{WORKLOAD_CLASS}=eco", "--annotation", "berth.dev/profile=eu-only"]

    output = as_json(
        pod("p", {WORKLOAD_CLASS: "standard"}), *flags, "--config", EXAMPLES / "webhook-config.yaml"
    )

    assert output["metadata"]["annotations"][WORKLOAD_CLASS] == "standard"
    [only] = terms_of(output)[0]["matchExpressions"]
    assert only["key"] == "topology.kubernetes.io/region"


def test_a_spec_shared_through_an_anchor_changes_only_where_asked():
    text = (
        "apiVersion: v1\nkind: PodList\nitems:\n"
        "- metadata: {name: a, annotations: {happyedge.io/schedule: 'true'}}\n"
        "  spec: &spec\n    containers: []\n"
        "- metadata: {name: b}\n  spec: *spec\n"
    )

    first, second = json.loads(mutate(mutate(text).stdout, "-o", "json").stdout)["items"]

    assert first["spec"] == {"containers": [], "schedulerName": "happy-edge-scheduler"}
    assert second["spec"] == {"containers": []}


def test_a_folder_is_read_in_order_and_its_namespace_gives_defaults(tmp_path):
    staged = pod("p", {STAGE: "emea"})
    staged["metadata"]["namespace"] = "shop"
    (tmp_path / "a.json").write_text(json.dumps(staged))
    (tmp_path / "b.yml").write_text(to_yaml(namespace("shop", {PROJECT: "shop"})))
    (tmp_path / "notes.txt").write_text("not: [yaml")

    first, second = json.loads(berth("mutate", "-f", tmp_path, "-o", "json").stdout)["items"]

    assert [each["value"] for each in first["spec"]["tolerations"]] == ["shop", "emea", "any"]
    assert second["kind"] == "Namespace"


def test_denials_and_warnings_name_the_file_and_object_and_nothing_is_printed(tmp_path):
    file = tmp_path / "pods.yaml"
    first = to_yaml(pod("a", {"happyedge.io/weight-cpu": "high"}))
    file.write_text(f"{first}---\n{to_yaml(pod('b', {WORKLOAD_CLASS: 'fast'}))}")

    result = berth("mutate", "-f", file)

    assert (result.returncode, result.stdout) == (1, "")
    warning, denial = result.stderr.splitlines()
    assert warning.startswith(f'{file}:1: Pod "a": warning: annotation "happyedge.io/weight-cpu"')
    assert denial.startswith(f'{file}:{len(first.splitlines()) + 2}: Pod "b": denied: ')


POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n  annotations:\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{POD}    happyedge.io/schedule: true\n", "true is not text. Quote it"),
        (
            f"{POD}    happyedge.io/weight-cpu: 5.0\n",
            '["happyedge.io/weight-cpu"]: 5.0 is not text. Quote',
        ),
        (f"{POD}spec: {{tolerations: all}}\n", 'spec.tolerations: "all" is not a list'),
        (f"{POD}spec: {{priority: .inf}}\n", ".inf and .nan"),
        ("apiVersion: apps/v1\nkind: deployment\n", "Did you mean Deployment?"),
        ("kind: Pod\n", "stdin:1: apiVersion is null"),
        ("just words\n", "Write a Kubernetes object"),
        pytest.param(b"a: 1\nb: caf\xe9\n", "stdin:2: not UTF-8", id="latin-1"),
        pytest.param(b" " * (MAX_FILE_BYTES + 1), "larger than 32 MiB", id="huge"),
    ],
)
def test_unusable_input(text, words):
    result = mutate(text)

    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_of_a_repeated_key_the_last_counts_as_in_kubectl():
    text = f"{POD}    {WORKLOAD_CLASS}: eco\n    {WORKLOAD_CLASS}: standard\n"

    result = mutate(text)

    assert (result.returncode, result.stdout) == (0, text)
    assert "is given twice, and only the last counts" in result.stderr


def test_the_annotation_flag_respects_the_other_spelling():
    own = {"joulie.io/power-profile": "standard"}

    assert as_json(pod("p", own), "--annotation", f"{WORKLOAD_CLASS}=eco") == pod("p", own)


def test_a_custom_kind_that_ends_in_list_passes_through():
    custom = {"apiVersion": "example.com/v1", "kind": "AllowList", "items": [{"cidr": "a"}, "b"]}

    assert as_json(custom) == custom


def test_in_an_audit_namespace_a_denial_is_a_warning():
    stray = pod("p", {PROJECT: "bank"})
    stray["metadata"]["namespace"] = "shop"

    result = mutate(
        f"{to_yaml(namespace('shop', {PROJECT: 'shop'}, mode='audit'))}---\n{to_yaml(stray)}"
    )

    assert result.returncode == 0
    assert "warning: Berth would deny this" in result.stderr


def test_a_typed_list_of_any_kind_is_flattened_beside_other_objects():
    roles = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleList",
        "items": [{"rules": []}],
    }
    text = f"{to_yaml(roles)}---\n{to_yaml(pod('p'))}"

    items = json.loads(mutate(text, "-o", "json").stdout)["items"]

    assert items[0] == {"apiVersion": roles["apiVersion"], "kind": "Role", "rules": []}
    assert (len(items), mutate(text).stdout) == (2, text)


def test_a_block_scalar_at_the_very_end_keeps_its_newline_and_the_comments_stay():
    text = f"# Mine.\n{POD}    {WORKLOAD_CLASS}: eco\nspec:\n  hostname: |\n    last"

    result = mutate(text)

    assert (result.stdout.startswith(f"{text}\n"), result.stderr) == (True, "")
    assert json.loads(mutate(text, "-o", "json").stdout)["spec"]["hostname"] == "last\n"


def custom(template):
    groups = [{"template": template}, {"podTemplate": {"metadata": {}}}]
    policy = {"pattern": {"spec": {"containers": [{"image": "*"}]}}}
    spec = {"template": template, "groups": groups, "validate": policy}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": {}, "spec": spec}


def test_each_template_of_another_kind_is_warned_of_or_with_the_flag_written_into():
    rollout, flags = custom(pod("")), ["--annotation", f"{WORKLOAD_CLASS}=eco"]

    skipped = mutate(to_yaml(rollout), *flags)
    spec = as_json(rollout, *flags, "--custom-workloads")["spec"]
    denied = mutate(to_yaml(custom(pod("", {WORKLOAD_CLASS: "fast"}))), "--custom-workloads")

    assert (skipped.returncode, skipped.stdout) == (0, to_yaml(rollout))
    assert re.findall(r"template at (\S+) is skipped", skipped.stderr) == [
        "spec.template",
        "spec.groups[0].template",
        "spec.groups[1].podTemplate",
    ]
    assert spec["template"] == spec["groups"][0]["template"] == as_json(pod(""), *flags)
    assert terms_of(spec["groups"][1]["podTemplate"]) == terms_of(spec["template"])
    assert spec["validate"] == rollout["spec"]["validate"]
    assert (denied.returncode, "in spec.groups[0].template, annotation" in denied.stderr) == (
        1,
        True,
    )


@pytest.mark.parametrize("above", [{"schedulerName": "volcano"}, {}])
def test_a_scheduler_that_is_named_above_the_templates_is_kept(above):
    template = pod("", {"happyedge.io/schedule": "true", WORKLOAD_CLASS: "eco"})
    spec = {**above, "minAvailable": 2, "tasks": [{"replicas": 2, "template": template}]}
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {}, "spec": spec}

    result = mutate(to_yaml(job), "--custom-workloads", "-o", "json")

    written = json.loads(result.stdout)["spec"]["tasks"][0]["template"]["spec"]
    assert ("schedulerName" in written, "affinity" in written) == (False, True)
    assert 'spec.schedulerName is "volcano"' in result.stderr


@pytest.mark.parametrize("flags", [[], ["--custom-workloads"]])
@pytest.mark.parametrize(
    ("step", "where"),
    [
        ({"container": {"image": "a"}}, "container"),
        ({"script": {"image": "a", "source": "ls"}}, "script"),
        ({"steps": [{"image": "a", "args": ["b"]}]}, "steps[0]"),
    ],
)
def test_containers_with_no_pod_template_are_warned_of(step, where, flags):
    spec = {"templates": [{"name": "main", **step}]}
    workflow = to_yaml({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": spec})

    result = mutate(workflow, *flags)

    assert (result.returncode, result.stdout) == (0, workflow)
    assert f"spec.templates[0].{where} is a container with no pod template" in result.stderr


CONFIG = ["--config", EXAMPLES / "webhook-config.yaml"]


def edited(before, after):
    output = as_json(pod("p", before), *CONFIG)
    output["metadata"]["annotations"] = after
    return mutate(json.dumps(output), *CONFIG)


@pytest.mark.parametrize(
    ("before", "after", "stale"),
    [
        ({WORKLOAD_CLASS: "eco"}, {WORKLOAD_CLASS: "standard"}, "power-profile In [eco]"),
        ({WORKLOAD_CLASS: "eco"}, {}, "power-profile In [eco]"),
        ({WORKLOAD_CLASS: "performance"}, {WORKLOAD_CLASS: "standard"}, "NotIn [eco]"),
        ({PROJECT: "shop"}, {PROJECT: "bank"}, f"tolerate {PROJECT}=shop."),
        ({PROFILE: "eu-only"}, {PROFILE: "gpu"}, "topology.kubernetes.io/region"),
        ({SCHEDULE: "true"}, {SCHEDULE: "false"}, "scheduler happy-edge-scheduler"),
    ],
)
def test_what_an_edited_annotation_left_behind_is_warned_of(before, after, stale):
    result = edited(before, after)

    assert (result.returncode, stale in result.stderr.partition("no longer ask for")[2]) == (
        0,
        True,
    )
    assert edited(before, before).stderr == ""


def test_a_denial_blames_only_what_conflicts():
    profile = {PROFILE: "eu-only"}

    result = edited({WORKLOAD_CLASS: "performance", **profile}, {WORKLOAD_CLASS: "eco", **profile})

    assert (result.returncode, '"eco" would leave no possible node' in result.stderr) == (1, True)
    assert "eu-only" not in result.stderr


def test_a_daemon_set_gets_no_scheduler_name():
    daemons = {**deployment(pod("", {WORKLOAD_CLASS: "eco"})), "kind": "DaemonSet"}
    daemons["metadata"]["namespace"] = "shop"
    shop = namespace("shop", {"happyedge.io/weight-cpu": "2"})

    template = as_json({"apiVersion": "v1", "kind": "List", "items": [daemons, shop]})["items"][0][
        "spec"
    ]["template"]

    assert ("schedulerName" in template["spec"], len(terms_of(template))) == (False, 1)


def test_a_long_text_reached_through_many_aliases_is_refused():
    lists = (f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 50)}]" for n in range(3))

    result = mutate("\n".join([f"l0: &l0 {'x' * 40_000}", *lists]))

    assert (result.returncode, "more than 32 MiB of text" in result.stderr) == (2, True)


@pytest.mark.parametrize("text", ["not: [yaml", f"{POD}    {WORKLOAD_CLASS}: fast"])
def test_a_newline_in_a_files_name_forges_no_line(tmp_path, text):
    (tmp_path / "a\nok: b.yaml").write_text(text)

    [line] = berth("mutate", "-f", tmp_path).stderr.splitlines()

    assert "a\\nok: b.yaml" in line


def test_the_limit_on_aliases_holds_for_all_documents_together():
    document = (
        f"a: &a {'x' * 20_000}\nb: &b [{', '.join(['*a'] * 30)}]\nc: [{', '.join(['*b'] * 30)}]\n"
    )

    assert "more than 32 MiB of text" in mutate(f"{document}---\n{document}").stderr
