import pytest

from bench.peers.checking import check_placement
from bench.peers.measuring import WrongResultError
from bench.peers.workload import from_trace, generated
from runtime.errors import InputError

NODES = "\ufeffsn,cpu_milli,memory_mib,gpu,model\r\na,4000,1024,1,T4\r\nb,4000,1024,1,V100\r\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_spec\np,3000,1,1,T4|P100\nq,3000,1,0,\n"


@pytest.fixture
def trace(tmp_path):
    (tmp_path / "nodes.csv").write_bytes(NODES.encode())
    (tmp_path / "pods.csv").write_text(PODS)
    return from_trace(tmp_path, 10)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"p": "a", "q": "a"}, "overcommitted"),
        ({"p": "b", "q": "a"}, "wrong GPU"),
        ({"p": "a"}, "only 1"),
    ],
)
def test_a_wrong_placement_fails_the_benchmark(trace, wrong, words):
    check_placement(trace, {"p": "a", "q": "b"})

    with pytest.raises(WrongResultError, match=words):
        check_placement(trace, wrong)


def test_the_generated_workload_has_hundreds_of_shapes():
    assert len({str(pod["spec"]) for pod in generated(10, 3000).pods}) > 350


def test_stray_spaces_and_empty_rows_do_not_change_a_trace(trace, tmp_path):
    (tmp_path / "pods.csv").write_text("\n" + PODS.replace(",", " , ") + ",,,,\n")

    assert from_trace(tmp_path, 10) == trace


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PODS.replace("q,3000", "q,3.5"), 'pods.csv:3: cpu_milli is "3.5"'),
        (PODS.replace("num_gpu", "gpus"), "no column num_gpu"),
        (PODS.splitlines()[0], "no rows"),
    ],
)
def test_a_broken_trace_is_refused_with_the_cause(trace, tmp_path, text, words):
    (tmp_path / "pods.csv").write_text(text)

    with pytest.raises(InputError, match=words):
        from_trace(tmp_path, 10)
