package dashboard

import (
	"context"
	"encoding/csv"
	"io"
	"iter"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// exportTimeout bounds an export, with the time that its client takes to read it.
const exportTimeout = 5 * time.Minute

// csvFile is an answer that becomes a download with its first bytes. Until then, an error can
// still be a page.
type csvFile struct {
	w       http.ResponseWriter
	name    string
	started bool
	// preparing ends the export, unless it is stopped first because the rows begin.
	preparing *time.Timer
}

func (f *csvFile) Write(p []byte) (int, error) {
	if !f.started {
		f.started = true
		f.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		f.w.Header().Set("Content-Disposition", `attachment; filename="`+f.name+`"`)
	}
	return f.w.Write(p)
}

func (h *handler) export(w http.ResponseWriter, v *view, page route) error {
	wait, cancel := context.WithTimeout(v.request.Context(), pageTimeout)
	defer cancel()
	leave, err := h.exports.enter(wait, v.line())
	if err != nil {
		return err
	}
	defer leave()

	deadline := time.Now().Add(exportTimeout)
	ctx, cancel := context.WithDeadline(v.request.Context(), deadline)
	defer cancel()
	_ = http.NewResponseController(w).SetWriteDeadline(deadline) // not every ResponseWriter has one

	file := &csvFile{w: w, name: page.section + "-" + v.Now.Format(time.DateOnly) + ".csv"}
	file.preparing = time.AfterFunc(pageTimeout, cancel)
	defer file.preparing.Stop()
	if err = page.export(ctx, v, file); err != nil && file.started {
		h.Logger.Warn("dashboard: an export was cut short", "page", page.section, "error", err)
		abort(w)
	}
	return err
}

// abort keeps a part of a file from passing for the whole, even if a middleware recovers the panic.
func abort(w http.ResponseWriter) {
	_, _ = io.WriteString(w, "\nTHIS EXPORT IS INCOMPLETE\n")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
	panic(http.ErrAbortHandler)
}

// column is a column of a CSV file.
type column[T any] struct {
	name string
	cell func(*T) string
}

func writeRows[T any](file *csvFile, columns []column[T], rows iter.Seq2[T, error]) error {
	file.preparing.Stop()
	out, cells := csv.NewWriter(file), make([]string, len(columns))
	for i, c := range columns {
		cells[i] = c.name
	}
	_ = out.Write(cells) // out keeps the error
	for row, err := range rows {
		if err != nil {
			return err
		}
		for i, c := range columns {
			cells[i] = c.cell(&row)
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func each[T any](rows []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// formula finds where a spreadsheet would begin a formula: at the start of a cell, or after what it
// may take for the end of one.
var formula = regexp.MustCompile(`(^|[;\t\r\n])([ "]*[=+\-@])`)

// textCell keeps a name from being run as a formula.
func textCell(text string) string {
	if text == "" || !strings.ContainsAny(text[:1], "=+-@ \"") && !strings.ContainsAny(text, ";\t\r\n") {
		return text
	}
	if text = formula.ReplaceAllString(text, "$1'$2"); strings.ContainsAny(text[:1], "\t\r\n") {
		return "'" + text
	}
	return text
}

// numberCell writes no exponent, and no more digits than a float can vouch for.
func numberCell[T int64 | float64](n T) string {
	if whole := int64(n); T(whole) == n {
		return strconv.FormatInt(whole, 10)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(float64(n), 'e', 14, 64), 64) // it has just been written
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// measuredCell is empty for a number that was not measured.
func measuredCell[T int64 | float64](n *T) string {
	if n == nil {
		return ""
	}
	return numberCell(*n)
}

func (v *view) timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.In(v.Zone).Format(time.RFC3339Nano)
}
