package usagestore

import (
	"encoding/json"
	"time"
)

// Report adds up the events that a [Filter] selects. All its parts come from one
// snapshot, so the groups add up to the totals. It marshals to the JSON of the
// Perl module's report.
type Report struct {
	Backend string `json:"backend"`
	DBPath  string `json:"db_path,omitempty"` // of SQLite
	// Since and Until are the filter's, in RFC 3339, or empty.
	Since string `json:"since"`
	Until string `json:"until,omitempty"`

	Totals Totals `json:"totals"`
	// ByKey and ByModel are sorted by cost, highest first, then by requests, most
	// first, then by name.
	ByKey   []KeyUsage   `json:"by_key"`
	ByModel []ModelUsage `json:"by_model"`
	// Recent is the rows that were written last, newest first.
	Recent []RecentEvent `json:"recent"`
}

// MarshalJSON adds the "ok" and "enabled" that Perl's report has.
func (r Report) MarshalJSON() ([]byte, error) {
	type fields Report
	return json.Marshal(struct {
		OK      int `json:"ok"`
		Enabled int `json:"enabled"`
		fields
	}{1, 1, fields(r)})
}

// Totals are the sums over all selected events. The tag of a field names the column
// that it adds up.
type Totals struct {
	Requests         int64   `json:"requests"`
	InputTokens      int64   `json:"input_tokens" sum:"input_tokens"`
	OutputTokens     int64   `json:"output_tokens" sum:"output_tokens"`
	TotalTokens      int64   `json:"total_tokens" sum:"total_tokens"`
	CachedTokens     int64   `json:"cached_tokens" sum:"cached_tokens"`
	CacheWriteTokens int64   `json:"cache_write_tokens" sum:"cache_write_tokens"`
	ToolCalls        int64   `json:"tool_calls" sum:"tool_calls"`
	AudioSeconds     float64 `json:"audio_seconds" sum:"audio_seconds"`
	Documents        int64   `json:"documents" sum:"documents"`
	Pages            int64   `json:"pages" sum:"pages"`
	TotalCostUSD     float64 `json:"total_cost_usd" sum:"cost_total_usd"`
}

// Usage is the sums over the events of one key or model.
type Usage struct {
	Requests     int64   `json:"requests"`
	TotalTokens  int64   `json:"total_tokens"`
	AudioSeconds float64 `json:"audio_seconds"`
	Documents    int64   `json:"documents"`
	Pages        int64   `json:"pages"`
	TotalCostUSD float64 `json:"total_cost_usd"`
}

// KeyUsage is the usage of one customer. Events without a key id share the empty one.
type KeyUsage struct {
	APIKeyID string `json:"api_key_id"`
	Usage
}

// ModelUsage is the usage of one served model.
type ModelUsage struct {
	Model string `json:"model"`
	Usage
}

// RecentEvent is a row in brief. Its NULLs are zero values.
type RecentEvent struct {
	ID               int64     `json:"id"`
	CreatedAt        time.Time `json:"created_at"`
	APIFormat        string    `json:"api_format"`
	Endpoint         string    `json:"endpoint"`
	APIKeyID         string    `json:"api_key_id"`
	Model            string    `json:"model"`
	RequestedModel   string    `json:"requested_model"`
	NodeID           string    `json:"node_id"`
	StatusCode       int       `json:"status_code"`
	OK               bool      `json:"-"` // 0 or 1 in JSON
	InputTokens      int64     `json:"input_tokens"`
	OutputTokens     int64     `json:"output_tokens"`
	TotalTokens      int64     `json:"total_tokens"`
	CachedTokens     int64     `json:"cached_tokens"`
	CacheWriteTokens int64     `json:"cache_write_tokens"`
	ToolCalls        int64     `json:"tool_calls"`
	CostTotalUSD     float64   `json:"cost_total_usd"`
}

type (
	recentFields RecentEvent
	recentJSON   struct {
		recentFields
		OK int `json:"ok"`
	}
)

// MarshalJSON writes OK as 0 or 1, as Perl does.
func (e RecentEvent) MarshalJSON() ([]byte, error) {
	out := recentJSON{recentFields: recentFields(e)}
	if e.OK {
		out.OK = 1
	}
	return json.Marshal(out)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (e *RecentEvent) UnmarshalJSON(data []byte) error {
	var in recentJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*e = RecentEvent(in.recentFields)
	e.OK = in.OK != 0
	return nil
}
