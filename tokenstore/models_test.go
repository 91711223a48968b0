package tokenstore_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/tokenstore"
)

func TestModelsAllow(t *testing.T) {
	models := tokenstore.NewModels("claude-*", "", "gpt-4o", "odd,name")
	assert.Equal(t, []string{"claude-*", "gpt-4o", "odd,name"}, slices.Collect(models.All()))
	for name, want := range map[string]bool{
		"claude-3": true, "gpt-4o": true, "odd,name": true,
		"": false, "a": false, "gpt-4o-mini": false, "claude-3,o1": false, "claude-/../o1": false, "gpt-4o\x00odd,name": false,
	} {
		assert.Equal(t, want, models.Allows(name), "%q", name)
	}
	assert.False(t, tokenstore.NewModels("*").Allows(""))
	assert.False(t, tokenstore.Models{}.Allows("gpt-4o"))
	assert.Zero(t, testing.AllocsPerRun(10, func() { _, _, _ = models.Allows("claude-3"), models.Any(), models.Default() }))
}

func TestModelsDefaultAndAny(t *testing.T) {
	assert.Equal(t, "b", tokenstore.NewModels("a*", "b", "c").Default())
	assert.Empty(t, tokenstore.NewModels("a*", "*").Default())
	assert.True(t, tokenstore.NewModels("a", "*").Any())
	assert.False(t, tokenstore.NewModels("a*", "*a").Any())
}

func TestModelsAreValues(t *testing.T) {
	rows := map[tokenstore.Row]string{{Models: tokenstore.NewModels("a", "b")}: "two", {}: "none"}
	assert.Equal(t, "two", rows[tokenstore.Row{Models: tokenstore.NewModels("a", "b")}])
	assert.Equal(t, "none", rows[tokenstore.Row{Models: tokenstore.NewModels()}])
	assert.NotContains(t, rows, tokenstore.Row{Models: tokenstore.NewModels("ab")})
}

func TestModelsShowAsAList(t *testing.T) {
	models := tokenstore.NewModels("a", "b*")
	assert.Equal(t, `[a b*] tokenstore.NewModels([]string{"a", "b*"}...)`, fmt.Sprintf("%v %#v", models, models))

	var log bytes.Buffer
	slog.New(slog.NewJSONHandler(&log, nil)).Info("m", "models", models, "none", tokenstore.Models{})
	assert.Contains(t, log.String(), `"models":["a","b*"],"none":[]`)

	text, err := json.Marshal(tokenstore.Row{Models: models})
	require.NoError(t, err)
	assert.Contains(t, string(text), `"Models":["a","b*"]`)
	var row tokenstore.Row
	require.NoError(t, json.Unmarshal(text, &row))
	assert.Equal(t, models, row.Models)
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"Models":"a"}`), &row), "a list of models")
}

// The name matches only the last of 100 patterns.
func BenchmarkAllows(b *testing.B) {
	for name, format := range map[string]string{"prefix": "claude-sonnet-%d-*", "suffix": "*-%d-20250929", "infix": "*sonnet*-%d-*"} {
		var patterns []string
		for i := range 100 {
			patterns = append(patterns, fmt.Sprintf(format, i))
		}
		models := tokenstore.NewModels(patterns...)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !models.Allows("claude-sonnet-99-20250929") {
					b.Fatal("refused")
				}
			}
		})
	}
}

func BenchmarkHashToken(b *testing.B) {
	token := fmt.Sprintf("tg_%040d", 7)
	b.ReportAllocs()
	for b.Loop() {
		tokenstore.HashToken(token)
	}
}
