package column_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/column"
)

type event struct {
	At     time.Time `column:"at,notnull"`
	Name   string    `column:"name"`
	Extra  string    `column:"extra,optional"`
	Remark string    `column:"remark,long"`
	OK     bool      `column:"ok,notnull"`
	Status int       `column:"status,int32"`
	Count  *int64    `column:"count"`
	Cost   float64   `column:"cost,notnull"`
}

var (
	table = column.Of[event]()
	noon  = time.Date(2026, 10, 1, 12, 0, 0, 0, time.UTC)
)

func TestJSONLeavesNullsOutAndReadsBack(t *testing.T) {
	written := event{At: noon, Name: "a\"é", OK: true, Status: 200, Cost: 1e-7}
	row := table.Row(&written, table.Only("remark"))
	line := row.AppendJSON(nil)
	assert.JSONEq(t, `{"at":"2026-10-01T12:00:00Z","name":"a\"é","ok":1,"status":200,"cost":1e-07}`, string(line))

	var read event
	nulls, err := table.ParseJSON(line, &read)
	require.NoError(t, err)
	assert.Equal(t, written, read)
	row = table.Row(&read, nulls)
	assert.Equal(t, line, row.AppendJSON(nil))
}

func TestCleaningTwiceChangesNothing(t *testing.T) {
	count := int64(math.MaxInt64)
	e := event{At: noon, Name: "a\x00" + strings.Repeat("€", 1000), Status: 1 << 31, Count: &count, Cost: math.NaN()}
	table.Clean(&e, &e.Remark)
	want := event{At: noon, Name: "a\ufffd" + strings.Repeat("€", 340), Count: new(int64(0)), Remark: "[out of range: status, count, cost]"}
	assert.Equal(t, want, e)
	assert.EqualValues(t, math.MaxInt64, count, "the caller's number is left alone")

	table.Clean(&e, &e.Remark)
	assert.Equal(t, want, e)
}

func TestATableWithoutAColumnKeepsTheOthersInPlace(t *testing.T) {
	narrow := table.Without(func(c column.Column) bool { return c.Optional })
	assert.Equal(t, "at, name, remark, ok, status, count, cost", narrow.Names())
	row := narrow.Row(&event{At: noon, Name: "n", Extra: "x", Remark: "r", Status: 7}, table.Only("status"))
	assert.Equal(t, []any{"2026-10-01T12:00:00Z", "n", "r", false, nil, nil, 0.0}, row.AppendArgs(nil))
}

func TestPostgresGetsAnArrayOnlyWhereRowsDiffer(t *testing.T) {
	rows := []column.Row{
		table.Row(&event{At: noon, Name: `it's "\`, Remark: `\'`, Count: new(int64(3))}, 0),
		table.Row(&event{At: noon, Name: "NULL", Remark: `\'`}, 0),
	}
	assert.Equal(t, `SELECT unnest(E'{2026-10-01T12:00:00Z,2026-10-01T12:00:00Z}'::timestamptz[]),`+
		`unnest(E'{"it''s \\"\\\\","NULL"}'::text[]),NULL,E'\\''','0','0',unnest(E'{3,NULL}'::bigint[]),'0'`,
		string(column.AppendSelect(nil, rows)))
}
