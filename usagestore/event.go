package usagestore

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/tollgate/tollgate/internal/column"
)

// Event is the usage of one request: one row of the usage_events table. Its JSON
// is a line of the spool. A nil number was not measured, which differs from zero.
type Event struct {
	CreatedAt time.Time `column:"created_at,notnull"` // when the request ended; zero: now
	RequestID string    `column:"request_id"`         // empty: a unique one is made

	APIFormat      string `column:"api_format"` // the client's protocol
	Endpoint       string `column:"endpoint"`
	APIKeyID       string `column:"api_key_id"` // names a customer, and is never a key
	Provider       string `column:"provider"`
	Engine         string `column:"engine"`
	Model          string `column:"model"`           // the model that answered
	RequestedModel string `column:"requested_model"` // empty: the same as Model
	NodeID         string `column:"node_id"`
	RouteURL       string `column:"route_url,long"`

	StatusCode int   `column:"status_code,int32"`
	OK         bool  `column:"ok,notnull"`
	DurationMS int64 `column:"duration_ms,int32"`

	InputTokens  int64 `column:"input_tokens,notnull"` // with cache reads and writes
	OutputTokens int64 `column:"output_tokens,notnull"`
	TotalTokens  int64 `column:"total_tokens,notnull"`
	ToolCalls    int64 `column:"tool_calls,notnull"`

	CostInputUSD  float64 `column:"cost_input_usd,notnull"`
	CostOutputUSD float64 `column:"cost_output_usd,notnull"`
	CostTotalUSD  float64 `column:"cost_total_usd,notnull"` // with both cache costs

	ErrorType    string `column:"error_type"`
	ErrorMessage string `column:"error_message,long"`

	CachedTokens      *int64   `column:"cached_tokens"`
	CacheWriteTokens  *int64   `column:"cache_write_tokens"`
	ContentBytes      *int64   `column:"content_bytes"` // the UTF-8 content that a stream relayed
	Documents         *int64   `column:"documents"`
	Pages             *int64   `column:"pages"`
	AudioSeconds      *float64 `column:"audio_seconds"`
	CostCacheReadUSD  *float64 `column:"cost_cache_read_usd"`
	CostCacheWriteUSD *float64 `column:"cost_cache_write_usd"`

	// A table that lacks the last columns takes the event without them.

	// Pricing says where the price came from, and what the parts cost that have no
	// column of their own. It is empty if the model has no price.
	Pricing string `column:"pricing,optional"`
	// EndUser is the person for whom the client says it made the request.
	EndUser string `column:"end_user,optional"`
}

var table = column.Of[Event]()

// MarshalJSON writes the event as a spool line, whose keys are the column names.
func (e Event) MarshalJSON() ([]byte, error) {
	row := table.Row(&e, 0)
	return row.AppendJSON(nil), nil
}

// UnmarshalJSON reads a spool line, whether Go or Perl wrote it.
func (e *Event) UnmarshalJSON(line []byte) error {
	if string(line) == "null" {
		return nil
	}
	var parsed Event
	if _, err := table.ParseJSON(line, &parsed); err != nil {
		return fmt.Errorf("usage event: %w", err)
	}
	*e = parsed
	return nil
}

// LogValue logs the event as a spool line, from which it can be stored again.
func (e Event) LogValue() slog.Value {
	line, _ := e.MarshalJSON() // it cannot fail
	return slog.AnyValue(json.RawMessage(line))
}

// NewRequestID returns a unique request id. Ids sort by time, which keeps the
// inserts into their index together.
func NewRequestID() string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:8], uint64(time.Now().UnixMicro()))
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()) //nolint:gosec // unique, not secret
	text := append(make([]byte, 0, 36), "req_"...)
	return string(hex.AppendEncode(text, id[1:]))
}
