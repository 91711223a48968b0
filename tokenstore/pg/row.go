package pg

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/pattern"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/internal/issuing"
)

// decodeRow reads a result of the lookup query, in binary form.
func decodeRow(values [][]byte) (hash tokenstore.Hash, row tokenstore.Row, ok bool) {
	hash, err := tokenstore.ParseHash(string(values[0]))
	if err != nil {
		return hash, row, false
	}
	row = tokenstore.Row{
		Model:    string(values[1]),
		Provider: string(values[2]),
		KeyID:    string(values[3]),
		Expires:  decodeTime(values[4]),
	}
	if list := decodeModels(values[5]); len(list) > 0 {
		// For a token of patterns alone, the shipped table has one of them as its model.
		if pattern.Is(row.Model) && slices.Contains(list, row.Model) {
			row.Model = ""
		}
		row.Model, row.Models = issuing.RowModels(row.Model, list)
	}
	return hash, row, true
}

// decodeModels reads a column as to_json gives it: an array of strings, or one
// string with commas. Anything else grants nothing.
func decodeModels(value []byte) []string {
	if value == nil {
		return nil
	}
	var list []string
	if json.Unmarshal(value, &list) == nil {
		return list
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return nil
	}
	list = strings.Split(text, ",")
	for i, entry := range list {
		list[i] = strings.TrimSpace(entry)
	}
	return list
}

// decodeTime reads a timestamptz, which counts microseconds from the year 2000.
// Infinity becomes [tokenstore.Never].
func decodeTime(value []byte) time.Time {
	const year2000 = 946_684_800 * 1_000_000
	micros := int64(binary.BigEndian.Uint64(value)) //nolint:gosec // signed on the wire
	return time.UnixMicro(year2000 + min(micros, tokenstore.Never.UnixMicro()-year2000)).UTC()
}
