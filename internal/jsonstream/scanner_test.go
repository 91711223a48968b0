package jsonstream_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

var paths = jsonstream.Compile(map[string]string{"a": "a", "b[].c": "c", "b[]": "item", "text": "text"})

type sink struct {
	seen []string
	size int64
}

func (s *sink) Value(field string, v *jsonstream.Value) {
	s.seen, s.size = append(s.seen, fmt.Sprintf("%s=%s", field, v.Text)), v.Size
}

func (s *sink) EndDocument() { s.seen = append(s.seen, "end") }

func scan(input string, pieceSize int) *sink {
	s := &sink{}
	scanner := jsonstream.NewScanner(paths, s)
	for ; input != ""; input = input[min(pieceSize, len(input)):] {
		scanner.Write([]byte(input[:min(pieceSize, len(input))]))
	}
	return s
}

func TestValuesAreFoundByPathInPiecesOfAnySize(t *testing.T) {
	long := strings.Repeat("x", jsonstream.MaxText)
	input := ` {"x":{"a":1,"s":"}\"\\"},"a" : -1.5e3 ,"y":["a",{"a":2}],"b":[{"d":{"c":0},"c":"v\"\\"},7,{"c":null},[{"c":0}]],"ab":3,"":4}
		{"text":"` + long + `y"} [{"a":0}]`
	want := []string{"a=-1.5e3", `c=v\"\\`, "item=", "item=7", "c=null", "item=", "item=", "end", "text=" + long, "end", "a=0", "end"}
	for size := 1; size <= len(input); size++ {
		require.Equal(t, want, scan(input, size).seen, size)
	}
}

func FuzzScanner(f *testing.F) {
	f.Add(`a\n\"\\\u0041\u00e9\u20AC\ud83d\ude00é`, uint8(1))
	f.Add(`"}]]{"a":[[,"\u12"`, uint8(3))
	f.Fuzz(func(t *testing.T, escaped string, pieceSize uint8) {
		input := `{"text":"` + escaped + `"}`
		whole, pieces := scan(input, len(input)), scan(input, int(pieceSize)+1)
		require.Equal(t, whole, pieces)

		var text string
		if json.Unmarshal([]byte(`"`+escaped+`"`), &text) == nil && !strings.ContainsRune(text, utf8.RuneError) {
			assert.EqualValues(t, len(text), whole.size)
		}
	})
}
