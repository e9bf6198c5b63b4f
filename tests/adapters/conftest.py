import os
from pathlib import Path

import pytest

from support.stage import PLAN, Stage

# No framework may report to its maker.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    MISTRAL_SDK_TELEMETRY="false",
    PYDANTIC_AI_NO_BANNER="1",
)


@pytest.fixture
def make_stage(tmp_path, scratch_home):
    """Whatever a test does, the log that it leaves must pass an audit."""
    stages = []

    def make(plan=PLAN):
        stages.append(Stage(tmp_path, Path(os.environ["PLANCHAIN_HOME"]), plan))
        return stages[-1]

    yield make
    for stage in stages:
        with stage.ledger:
            assert stage.verify().entries == stage.ledger._backend.store.size()


@pytest.fixture
def stage(make_stage):
    return make_stage()


@pytest.fixture
def spans(monkeypatch):
    """A function that lists Planchain's finished spans."""
    sdk = pytest.importorskip("opentelemetry.sdk.trace", reason="needs opentelemetry-sdk")
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter, get_tracer = sdk.TracerProvider(), InMemorySpanExporter(), trace.get_tracer
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The global provider can be set only once in a process, and would outlive the test.
    monkeypatch.setattr(
        trace,
        "get_tracer",
        lambda name, *rest, **named: (provider.get_tracer if name == "planchain" else get_tracer)(name, *rest, **named),
    )
    return exporter.get_finished_spans
