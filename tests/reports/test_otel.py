import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from achaos.reports import formats
from achaos.reports.otel import export
from tests.support.cli import achaos
from tests.support.judged import sample_report
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def report():
    return sample_report()


def test_runs_are_children_of_their_experiment(report):
    collected, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(collected))
    export(report, provider)
    spans = collected.get_finished_spans()
    roots = [span for span in spans if span.parent is None]
    assert [span.status.status_code.name for span in roots] == ["ERROR", "OK", "UNSET"]
    runs = [span for span in spans if span.parent and span.parent.span_id == roots[0].context.span_id]
    assert len(runs) == len(report.experiments[0].runs)
    assert all(roots[0].start_time <= span.start_time <= span.end_time <= roots[0].end_time for span in runs)
    failing = next(span for span in runs if "achaos.broken" in span.attributes)
    assert [event.name for event in failing.events][:3] == ["tool.call", "fault.fired", "tool.call"]


@pytest.mark.parametrize(("status", "code"), [(200, 0), (400, 2)])
def test_the_command_sends_to_a_collector_and_says_if_it_could_not(report, tmp_path, status, code):
    formats.save(report, "json", tmp_path / "report.json")
    with Provider() as collector:
        collector.reset().behaviour = lambda handler: handler.whole(b"", "application/x-protobuf", status)
        endpoint = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://{collector.host}/v1/traces"}
        achaos("report", tmp_path / "report.json", "--otel", env=endpoint, expect=code)
    (scope,) = ExportTraceServiceRequest.FromString(collector.requests[0].raw).resource_spans[0].scope_spans
    assert "experiment injected-page" in [span.name for span in scope.spans]
