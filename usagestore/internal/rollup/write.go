package rollup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

var (
	numberColumns = slices.Concat([]string{"span", "depth", "bucket", "series", "ok", "last_id"}, relation.SumColumns[:])
	textColumns   = []string{"api_key_id", "long_key", "model", "requested_model", "provider"}
)

// add adds rows to those of the table.
func (t Table) add(ctx context.Context, tx database.Session, rows []*row) error {
	insert := fmt.Sprintf("INSERT INTO %s AS old (%s)", t, strings.Join(slices.Concat(numberColumns, textColumns), ", "))
	updates := []string{"last_id = CASE WHEN old.last_id > excluded.last_id THEN old.last_id ELSE excluded.last_id END"}
	for _, name := range relation.SumColumns {
		updates = append(updates, fmt.Sprintf("%s = old.%[1]s + excluded.%[1]s", name))
	}
	onConflict := "ON CONFLICT (span, depth, bucket, api_key_id, series) DO UPDATE SET " + strings.Join(updates, ", ")

	const rowsPerStatement = 10_000
	for chunk := range slices.Chunk(rows, rowsPerStatement) {
		if err := tx.InsertArrays(ctx, insert, arraysOf(chunk), onConflict); err != nil {
			return err
		}
	}
	return nil
}

func arraysOf(rows []*row) []database.Array {
	arrays := make([]database.Array, len(numberColumns)+len(textColumns))
	numbers, texts := arrays[:len(numberColumns)], arrays[len(numberColumns):]
	values := make([]int64, 0, len(numbers))
	for _, r := range rows {
		values = append(append(values[:0], int64(r.span), r.depth, r.bucket, r.hash, r.ok, r.lastID), r.sums[:]...)
		for i, n := range values {
			numbers[i].Numbers = append(numbers[i].Numbers, n)
		}
		key, longKey := indexedKey(r.names.Key)
		for i, text := range [...]string{key, longKey, r.names.Model, r.names.RequestedModel, r.names.Provider} {
			texts[i].Texts = append(texts[i].Texts, text)
		}
	}
	return arrays
}

// maxKeyBytes is what an index takes. No filter has a longer key id, but another program's row may.
const maxKeyBytes = 2000

// indexedKey returns what stands for a key id in the index, and the whole id if that is not it.
func indexedKey(key string) (indexed, long string) {
	if len(key) <= maxKeyBytes {
		return key, ""
	}
	return fmt.Sprintf("%s%x", strings.ToValidUTF8(key[:maxKeyBytes], ""), sha256.Sum256([]byte(key))), key
}
