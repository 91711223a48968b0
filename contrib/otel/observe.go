package otel

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/tollgate/tollgate/contrib/sample"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
)

// Observe records a request. It is for [meter.Config.Observe]. If ctx has a sampled span, the SDK
// keeps it as an exemplar.
func (m *Metrics) Observe(ctx context.Context, o meter.Observation) {
	in, s, amounts := m.instruments, m.seriesOf(m.labeler.Of(&o)), sample.AmountsOf(&o)

	upstream := (o.Duration - o.Admitted).Seconds()
	switch o.Operation {
	case meter.Chat, meter.TextCompletion, meter.GenerateContent:
		in.inferenceDuration.Record(ctx, upstream, s.outcome...)
		if o.Streamed && o.FirstByte > 0 {
			in.firstChunk.Record(ctx, (o.FirstByte - o.Admitted).Seconds(), s.stream...)
		}
		in.recordTokens(ctx, s, &amounts, &o.Usage)
	case meter.Embeddings:
		in.embeddingsDuration.Record(ctx, upstream, s.outcome...)
		in.embeddingsSize.Record(ctx, amounts.Input, s.outcome...)
	case meter.InvokeAgent:
		in.agentDuration.Record(ctx, upstream, s.outcome...)
	default:
		in.otherDuration.Record(ctx, upstream, s.outcome...)
	}

	if amounts.USD > 0 {
		in.cost.Add(ctx, amounts.USD, s.model...)
	}
	if o.Estimated {
		in.estimated.Add(ctx, 1, s.model...)
	}
	if o.Unpriced {
		in.unpriced.Add(ctx, 1, s.model...)
	}
	in.admission.Record(ctx, o.Admitted.Seconds())
	in.storing.Record(ctx, o.Storing.Seconds())
}

func (in *instruments) recordTokens(ctx context.Context, s *series, a *sample.Amounts, u *price.Usage) {
	in.inputSize.Record(ctx, a.Input, s.outcome...)
	in.outputSize.Record(ctx, a.Output, s.outcome...)

	s.addByModality(ctx, in.input, a.Input, u.InputAudio, u.InputImage)
	s.addByModality(ctx, in.output, a.Output, u.OutputAudio, u.OutputImage)
	s.addByModality(ctx, in.cacheRead, a.CacheRead, u.CacheReadAudio, u.CacheReadImage)
	s.addByModality(ctx, in.cacheWrite, a.CacheWrite, 0, 0)
	addPositive(ctx, in.reasoning, a.Reasoning, s.model)
}

// addByModality adds parts that sum to total. What is not known to be audio or an image is
// "unknown" rather than "text", since most providers count images among the rest.
func (s *series) addByModality(ctx context.Context, counter metric.Int64Counter, total, audio, image int64) {
	audio = min(audio, total)
	image = min(image, total-audio)
	addPositive(ctx, counter, audio, s.audio)
	addPositive(ctx, counter, image, s.image)
	addPositive(ctx, counter, total-audio-image, s.unknown)
}

func addPositive(ctx context.Context, counter metric.Int64Counter, n int64, options []metric.AddOption) {
	if n > 0 {
		counter.Add(ctx, n, options...)
	}
}
