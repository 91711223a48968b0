package column

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type sample struct {
	At    time.Time `column:"at,notnull"`
	Name  string    `column:"name"`
	OK    bool      `column:"ok"`
	Count *int64    `column:"count"`
	Cost  float64   `column:"cost"`
}

var compactLines = []string{
	`{"at":"2026-10-01T12:00:00.5Z","name":"é !","ok":1,"count":10,"cost":-2.5e-07}`,
	`{"cost":"0.5","id":0,"count":"","name":null,"ok":false,"name":1E+2,"other":true}` + "\n",
}

func checkFastPath(t *testing.T, table *Table[sample], line []byte) (taken bool) {
	t.Helper()
	var fast, general sample
	got, taken := table.parseCompact(line, &fast)
	if taken {
		want, err := table.parseAny(line, &general)
		require.NoError(t, err, "%q", line)
		require.Equal(t, want, got, "%q", line)
		require.Equal(t, general.Count, fast.Count, "%q", line)
		fast.Count, general.Count = nil, nil
		require.Equal(t, fmt.Sprint(general), fmt.Sprint(fast), "%q", line) // a NaN equals nothing
	}
	return taken
}

func TestTheFastPathAgreesWithTheDecoderAfterAnySlipOfOneByte(t *testing.T) {
	table := Of[sample]()
	for _, line := range compactLines {
		require.True(t, checkFastPath(t, table, []byte(line)), line)
		for i := range len(line) {
			checkFastPath(t, table, []byte(line[:i]))
			checkFastPath(t, table, []byte(line[:i]+line[i+1:]))
			for _, b := range []byte("\x00\n\x1f \"\\/{}[],:+-.09eEn\xff") {
				checkFastPath(t, table, append(append([]byte(line[:i]), b), line[i:]...))
				checkFastPath(t, table, append(append([]byte(line[:i]), b), line[i+1:]...))
			}
		}
	}
}

func FuzzFastPath(f *testing.F) {
	for _, line := range compactLines {
		f.Add([]byte(line))
	}
	table := Of[sample]()
	f.Fuzz(func(t *testing.T, line []byte) { checkFastPath(t, table, line) })
}
