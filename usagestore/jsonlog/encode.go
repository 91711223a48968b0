package jsonlog

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// idSecond is the layout of the start of an id, in Perl too.
const idSecond = "20060102-150405"

var (
	// idSuffix tells this process's ids from those that another makes in the same microsecond.
	idSuffix = fmt.Sprintf("-%08x", rand.Uint32()) //nolint:gosec // unique, not secret
	lastID   atomic.Int64                          // its time, in microseconds
)

// newID returns an id like 20261001-120000-123456-0a1b2c3d. Those of one process sort in the
// order in which they were made, even if the clock is set back.
func newID() string {
	micros := time.Now().UnixMicro()
	for {
		last := lastID.Load()
		if micros = max(micros, last+1); lastID.CompareAndSwap(last, micros) {
			break
		}
	}
	id := time.UnixMicro(micros).UTC().AppendFormat(make([]byte, 0, 32), idSecond)
	id = strconv.AppendInt(id, 1e6+micros%1e6, 10)
	id[len(idSecond)] = '-' // in place of the 1 that kept the leading zeros
	return string(append(id, idSuffix...))
}

// appendLine writes a spool line, with the id as its last member.
func appendLine(dst []byte, r *record.Record, id string) []byte {
	dst = r.AppendLine(dst)
	dst = append(dst[:len(dst)-len("}\n")], `,"id":"`...)
	return append(append(dst, id...), "\"}\n"...)
}
