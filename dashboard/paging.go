package dashboard

import (
	"fmt"
	"strconv"
)

// pageSize is the number of rows on a page of a list.
const pageSize = 50

// pager leads through a list.
type pager struct{ Position, Previous, Next string }

// pageOf returns the rows of the view's page, and a pager unless that has them all.
func pageOf[T any](v *view, rows []T) ([]T, *pager, error) {
	from, err := v.skip()
	if err != nil || len(rows) <= pageSize {
		return rows, nil, err
	}
	if from >= len(rows) { // the list has shrunk
		from = (len(rows) - 1) / pageSize * pageSize
	}
	to := min(from+pageSize, len(rows))
	p := &pager{Position: fmt.Sprintf("%s–%s of %s", count(int64(from+1)), count(int64(to)), count(int64(len(rows))))}
	if from > 0 {
		p.Previous = v.With("skip", strconv.Itoa(max(from-pageSize, 0)))
	}
	if to < len(rows) {
		p.Next = v.With("skip", strconv.Itoa(to))
	}
	return rows[from:to], p, nil
}
