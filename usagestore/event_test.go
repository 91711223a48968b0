package usagestore_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
)

func TestAnEventReadsWhatPerlWrites(t *testing.T) {
	var e usagestore.Event
	require.NoError(t, json.Unmarshal([]byte(`{"ok":1.0,"input_tokens":"12","output_tokens":3.0,"duration_ms":1.6,"cost_total_usd":1e-07,
		"api_key_id":42,"model":"\u00e9","pages":null,"documents":"","cached_tokens":0,"id":[9],"created_at":"2026-10-01 02:00:00+02"}`), &e))
	assert.Equal(t, usagestore.Event{
		OK: true, InputTokens: 12, OutputTokens: 3, DurationMS: 2, CostTotalUSD: 1e-7, APIKeyID: "42", Model: "é",
		CachedTokens: new(int64(0)), CreatedAt: time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC),
	}, e)
}

func TestWhatIsNoEvent(t *testing.T) {
	for line, cause := range map[string]string{
		`{"model":"m"`:               "not one whole JSON object",
		`{"model":"m"}{"model":"n"}`: "not one whole JSON object",
		`[]`:                         "not one whole JSON object",
		`{"other":1}`:                "none of its keys",
		`{"input_tokens":"many"}`:    "input_tokens",
		`{"model":{}}`:               "model",
		`{"created_at":"yesterday"}`: "created_at",
	} {
		assert.ErrorContains(t, new(usagestore.Event).UnmarshalJSON([]byte(line)), cause, line)
	}
}

func TestAnyEventMarshals(t *testing.T) {
	line, err := json.Marshal(usagestore.Event{OK: true, Model: "a\n\xff", CostTotalUSD: math.NaN()})
	require.NoError(t, err)
	var fields map[string]any
	require.NoError(t, json.Unmarshal(line, &fields))
	assert.Subset(t, fields, map[string]any{"ok": 1.0, "model": "a\n\ufffd", "cost_total_usd": "NaN"})
	assert.NotContains(t, fields, "pages")
}

func FuzzSpoolLine(f *testing.F) {
	f.Add([]byte(`{"created_at":"2026-10-01T00:00:01.5Z","model":"\ud800é\u0000","ok":true,"pages":"7","audio_seconds":1e400}`))
	f.Add([]byte(`{"status_code":1e30,"input_tokens":-9223372036854775808,"request_id":1.5}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var first, second usagestore.Event
		if first.UnmarshalJSON(line) != nil || first.CreatedAt.Year() > 9999 || first.CreatedAt.Year() < 0 {
			return
		}
		written, err := first.MarshalJSON()
		require.NoError(t, err)
		require.True(t, json.Valid(written), "%s", written)
		require.NotContains(t, string(written), "\n")
		require.NoError(t, second.UnmarshalJSON(written))
		again, _ := second.MarshalJSON()
		require.Equal(t, string(written), string(again))
	})
}
