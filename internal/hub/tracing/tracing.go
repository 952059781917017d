// Package tracing exports a span for each outcome that came with W3C trace context, from when it was stored until the result.
package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/synservice/synservice/agreement"
)

// flushWait is how long a stopping hub waits to export its last spans.
const flushWait = 2 * time.Second

// Start returns a function to call with each result, and one that ends the export.
// The first is nil unless OpenTelemetry's own variables name an endpoint.
func Start(ctx context.Context, log *slog.Logger) (decided func(result []byte), stop func(), err error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return nil, func() {}, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot export traces", "error", err) }))
	exporter, exporterErr := otlptracehttp.New(ctx)
	name := attribute.String("service.name", "synservice")
	self, resourceErr := resource.New(ctx, resource.WithAttributes(name), resource.WithFromEnv())
	if err := cmp.Or(exporterErr, resourceErr); err != nil {
		return nil, nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self))
	return func(result []byte) { record(provider.Tracer("synservice"), result) }, func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushWait)
		defer cancel()
		_ = provider.Shutdown(ctx) // the error handler has logged any error
	}, nil
}

func record(tracer trace.Tracer, result []byte) {
	r, err := agreement.ParseResult(result)
	if err != nil {
		return
	}
	for party, o := range r.Outcomes {
		if o.Traceparent == "" {
			continue
		}
		parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": o.Traceparent})
		_, span := tracer.Start(parent, "agreement", trace.WithTimestamp(o.At), trace.WithSpanKind(trace.SpanKindConsumer),
			trace.WithAttributes(attribute.String("synservice.id", r.ID), attribute.String("synservice.key", string(r.Key)),
				attribute.String("synservice.party", string(party)), attribute.String("synservice.result", string(r.Result)),
				attribute.String("synservice.reason", string(r.Reason))))
		if !r.Succeeded() {
			span.SetStatus(codes.Error, string(r.Reason))
		}
		span.End(trace.WithTimestamp(r.DecidedAt))
	}
}
