"""Every workload, by suite."""

from collections.abc import Callable

from bench.harness import Workload
from bench.suites import (
    calls,
    cluster,
    corners,
    events,
    forms,
    functions,
    headline,
    memory,
    orders,
    scaling,
    steps,
    verbs,
)

SUITES: dict[str, Callable[[], dict[str, Workload]]] = {
    "headline": headline.workloads,
    "text": headline.on_real_text,
    "streaming": headline.through_streaming,
    "steps": steps.workloads,
    "verbs": verbs.workloads,
    "memory": memory.workloads,
    "cluster": cluster.workloads,
    "forms": forms.workloads,
    "events": events.workloads,
    "functions": functions.workloads,
    "corners": corners.workloads,
    "orders": orders.workloads,
    "calls": calls.workloads,
    "scaling": scaling.workloads,
}
