package server_test

import (
	"encoding/json"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/log"
	sdk "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	collector "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/siltdb/silt/internal/catalog"
	"github.com/siltdb/silt/internal/testenv"
)

// expectLog holds the one log record of a table against the JSON of all its columns that are not null.
func (c client) expectLog(table, want string) {
	c.t.Helper()
	var rows []map[string]json.RawMessage
	must(c.t, json.Unmarshal([]byte(c.query("SELECT * EXCLUDE (p_timestamp) FROM "+table).is(200).body), &rows))
	var wanted map[string]json.RawMessage
	must(c.t, json.Unmarshal([]byte(want), &wanted))
	maps.DeleteFunc(rows[0], func(_ string, v json.RawMessage) bool { return string(v) == "null" })
	got, _ := json.Marshal(rows)
	if want, _ := json.Marshal([]any{wanted}); string(got) != string(want) {
		c.t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOpenTelemetryExporter(t *testing.T) {
	s := start(t)
	token := s.token("default", catalog.Write)
	exporter, err := otlploghttp.New(t.Context(), otlploghttp.WithEndpointURL(s.url+"/v1/logs"),
		otlploghttp.WithCompression(otlploghttp.GzipCompression), otlploghttp.WithHeaders(map[string]string{"Authorization": "Bearer " + token}))
	must(t, err)
	provider := sdk.NewLoggerProvider(sdk.WithProcessor(sdk.NewBatchProcessor(exporter)),
		sdk.WithResource(resource.NewWithAttributes("urn:resource", attribute.String("service.name", "cart"))))

	var r log.Record
	r.SetTimestamp(moment)
	r.SetObservedTimestamp(moment.Add(time.Second))
	r.SetSeverity(log.SeverityWarn2)
	r.SetSeverityText("Warning")
	r.SetEventName("checkout")
	r.SetBody(attribute.MapValue(attribute.String("said", `"é"`), attribute.BoolSlice("list", []bool{true})))
	r.AddAttributes(attribute.Int64("http.status", math.MaxInt64), attribute.Float64("ratio", 0.1), attribute.ByteSlice("raw", []byte{0xff}),
		attribute.String("id", ""), attribute.String("ID", "other"))
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{0: 1, 15: 0xab}, SpanID: trace.SpanID{7: 2}, TraceFlags: trace.FlagsSampled})
	provider.Logger("shop", log.WithInstrumentationVersion("1.2"), log.WithInstrumentationAttributes(attribute.Bool("beta", true))).
		Emit(trace.ContextWithSpanContext(t.Context(), span), r)
	must(t, provider.Shutdown(t.Context()))

	s.as(token).expectLog("otel_logs", `{"time": "2026-01-31T12:00:00.123456Z", "time_ns": 1769860800123456789, "observed_time_ns": 1769860801123456789,
		"severity_number": 14, "severity_text": "Warning", "event_name": "checkout", "body": "{\"list\":[true],\"said\":\"\\\"é\\\"\"}",
		"trace_id": "010000000000000000000000000000ab", "span_id": "0000000000000002", "flags": 1,
		"service_name": "cart", "scope_name": "shop", "scope_version": "1.2", "resource_schema_url": "urn:resource",
		"attributes": {"http.status": "9223372036854775807", "ratio": "0.1", "raw": "/w==", "id": "", "ID": "other"},
		"resource_attributes": {"service.name": "cart"}, "scope_attributes": {"beta": "true"}}`)
	s.as(token).expect(`SELECT body ->> 'said' = '"é"' FROM otel_logs WHERE attributes['http.status']::BIGINT > 500`, "true")
}

func TestPublicOTLPExample(t *testing.T) {
	s, body := start(t), readFile(t, testenv.Shared(t, "data", "otlp-logs.json"))
	s.do("POST /v1/logs", body, "Content-Type", "application/json").is(200, "{}")
	s.ingest("named", body, "X-P-Log-Source", "otel").is(200, "{}")
	for _, table := range []string{"otel_logs", "named"} {
		s.expectLog(table, `{"time": "2018-12-13T14:51:00.3Z", "time_ns": 1544712660300000000, "observed_time_ns": 1544712660300000000,
			"severity_number": 10, "severity_text": "Information", "body": "Example log record",
			"trace_id": "5b8efff798038103d269b633813fc60c", "span_id": "eee19b7ec3c1b174",
			"service_name": "my.service", "scope_name": "my.library", "scope_version": "1.0.0",
			"attributes": {"string.attribute": "some string", "boolean.attribute": "true", "int.attribute": "10", "double.attribute": "637.704",
				"array.attribute": "[\"many\",\"values\"]", "map.attribute": "{\"some.map.key\":\"some value\"}"},
			"resource_attributes": {"service.name": "my.service"}, "scope_attributes": {"my.scope.attribute": "some scope attribute"}}`)
	}
}

func TestOTLPRepliesInKind(t *testing.T) {
	s := start(t)
	binary := s.with("Content-Type", "application/x-protobuf")
	if r := binary.do("POST /v1/logs", "").is(200); r.body != "" || r.header.Get("Content-Type") != "application/x-protobuf" {
		t.Errorf("got %v %q", r.header, r.body)
	}
	s.do("POST /v1/logs", `{"unknown":1}`).is(200, "{}")
	s.do("POST /v1/logs", `{"resourceLogs":1}`).is(400, `"code":3`, "resourceLogs")
	var refusal status.Status
	must(t, proto.Unmarshal([]byte(binary.do("POST /v1/logs", "\n\x05short and more").is(400).body), &refusal))
	if refusal.Code != 3 || !strings.Contains(refusal.Message, "OTLP") {
		t.Errorf("got %v", &refusal)
	}

	// Agents pass on whatever a file holds, and drop a whole batch that is refused.
	nest := func(tag, inner string) string { return tag + string(rune(len(inner))) + inner }
	attribute := nest("\x32", nest("\n", "k")+nest("\x12", nest("\n", "caf\xe9")))
	records := nest("\x12", nest("\x2a", nest("\n", "fine"))) + nest("\x12", nest("\x2a", nest("\n", "caf\xe9"))+attribute)
	var reply collector.ExportLogsServiceResponse
	must(t, proto.Unmarshal([]byte(binary.do("POST /v1/logs", nest("\n", nest("\x12", records))).is(200).body), &reply))
	if partial := reply.GetPartialSuccess(); partial.GetRejectedLogRecords() != 0 || !strings.Contains(partial.GetErrorMessage(), "UTF-8") {
		t.Errorf("got %v", &reply)
	}
	s.expect("SELECT body, attributes['k'] FROM otel_logs ORDER BY body", `caf\xe9,caf\xe9`, "fine,")
}
