import pytest

from bench.peers.checking import check_placement
from bench.peers.measuring import WrongResultError
from bench.peers.workload import from_trace, generated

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
