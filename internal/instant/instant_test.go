package instant_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/instant"
)

func TestSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2026-10-01T00:00:00Z": {"2026-10-01", " 2026-10-01\r\n"},
		"2026-10-01T12:30:00Z": {
			"2026-10-01T12:30:00Z", "2026-10-01t12:30:00z", "2026-10-01 12:30:00", "2026-10-01 12:30", "2026-10-01T12:30Z",
			"2026-10-01T18:00:00+05:30", "2026-10-01 14:30:00+02", "2026-10-01 14:30:00 +0200", "2026-10-01 12:30:00 UTC",
		},
		"2026-10-01T12:30:00.025000Z": {"2026-10-01T12:30:00.025Z", "2026-10-01 12:30:00,025000999"},
	} {
		for _, text := range spellings {
			parsed, err := instant.Parse(text)
			require.NoError(t, err, text)
			assert.Equal(t, want, instant.Format(parsed.In(time.FixedZone("", 3600))), text)
		}
	}
	for _, text := range []string{"", "01/02/2026", "2026-13-01", "2026-10-01 12:30:00 CET", "1790000000"} {
		_, err := instant.Parse(text)
		assert.Error(t, err, text)
	}
}
