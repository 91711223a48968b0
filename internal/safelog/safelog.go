// Package safelog keeps a panic in the user's log handler away from the code that logs,
// which may hold events that exist nowhere else.
package safelog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
)

// New returns a logger that adds attrs to each record, and passes it to logger or, if that
// is nil, to [slog.Default]. A record on which the handler panics goes to standard error.
func New(logger *slog.Logger, attrs ...slog.Attr) *slog.Logger {
	return slog.New(handler{cmp.Or(logger, slog.Default()).Handler(), attrs})
}

type handler struct {
	next  slog.Handler
	attrs []slog.Attr
}

func (h handler) Enabled(ctx context.Context, level slog.Level) (enabled bool) {
	defer func() { enabled = enabled || recover() != nil }()
	return h.next.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) (err error) {
	record.AddAttrs(h.attrs...)
	defer func() {
		if p := recover(); p != nil {
			record.AddAttrs(slog.String("log_handler_panic", fmt.Sprint(p)))
			err = slog.NewTextHandler(os.Stderr, nil).Handle(ctx, record)
		}
	}()
	return h.next.Handle(ctx, record)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.next.WithAttrs(attrs), h.attrs}
}

func (h handler) WithGroup(name string) slog.Handler { return handler{h.next.WithGroup(name), h.attrs} }
