package jsonlog

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/disk"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

var (
	errTooLong = fmt.Errorf("longer than %d MiB", disk.MaxLineBytes>>20)
	errNoTime  = errors.New("it has no created_at")

	idMember = regexp.MustCompile(`"id"\s*:\s*"(\d{8}-\d{6})-`)
)

// decode reads one event. One without a time is dated by its id.
func decode(text []byte) (*record.Record, error) {
	var e usagestore.Event
	if _, err := record.AllColumns.ParseJSON(text, &e); err != nil {
		return nil, err
	}
	if e.CreatedAt.IsZero() {
		id := idMember.FindSubmatch(text)
		if id == nil {
			return nil, errNoTime
		}
		var err error
		if e.CreatedAt, err = time.Parse(idSecond, string(id[1])); err != nil {
			return nil, errNoTime
		}
	}
	r := record.New(&e)
	if e.RequestID == "" { // one that was made up would differ from read to read
		r.Event.RequestID = ""
	}
	return r, nil
}
