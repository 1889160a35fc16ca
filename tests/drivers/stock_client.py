"""Uses GraphScope's stock client, under its own Python. Arguments: a session's options, then steps."""

import json
import sys

import graphscope
import networkx
import numpy
import pandas

reference = networkx.karate_club_graph()
graphscope.set_option(show_log=True)
session = graphscope.session(**json.loads(sys.argv[1]))
print("connected", flush=True)
vertices = pandas.DataFrame({"id": list(reference), "half": [node / 2 for node in reference]})
edges = pandas.DataFrame(list(reference.edges), columns=["a", "b"])
graph = session.g(oid_type="int64", directed=False).add_vertices(vertices, "v").add_edges(edges, "e")


def check_page_rank(on):
    result = graphscope.pagerank(on, delta=0.85, max_round=100).to_dataframe({"id": "v.id", "rank": "r"})
    expected = networkx.pagerank(reference, weight=None, tol=1e-12, max_iter=1000)
    assert sorted(result["id"]) == sorted(expected)
    numpy.testing.assert_allclose(result["rank"], [expected[node] for node in result["id"]], atol=1e-6)


for step in sys.argv[2:]:
    if step == "pagerank":
        check_page_rank(graph.project(vertices={"v": []}, edges={"e": []}))
    elif step == "compile":
        # The wheels have no PageRank for a graph with data on its edges, so it is compiled now.
        check_page_rank(graph)
    elif step == "gremlin":
        interactive = session.interactive(graph)
        assert interactive.execute("g.V().count()").all().result() == [34]
        assert interactive.execute("g.V().has('id', 0).out().count()").all().result() == [reference.degree[0]]
        interactive.close()
    elif step == "learning":
        learning = session.graphlearn(
            graph, nodes=[("v", ["half"])], edges=[("v", "e", "v")], gen_labels=[("train", "v", 100, (0, 100))]
        )
        assert learning.get_nodes("v", numpy.array([1, 2, 7, 30])).float_attrs.flatten().tolist() == [0.5, 1, 3.5, 15]
        learning.close()
    else:
        assert step == "pause"
        print("paused", flush=True)
        input()
    print("passed", step, flush=True)
session.close()
