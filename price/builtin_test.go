package price

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryBuiltinPriceIsFoundAndPrintsAsItParses(t *testing.T) {
	whole, err := Load(strings.NewReader(builtinText))
	require.NoError(t, err)
	models := 0
	for provider, open := range Builtin().layers[0].sections {
		require.Equal(t, whole.layers[0].sections[provider](), open(), provider)
		for model, entries := range open().models {
			models++
			want := entries[0].price
			require.NoError(t, want.Validate())
			_, ok := Builtin().Lookup(provider, model)
			assert.True(t, ok, "%s %s", provider, model)

			again, err := Load(strings.NewReader("source=" + want.Source + "\nm " + want.String()))
			require.NoError(t, err)
			got, _ := again.Lookup("", "m")
			assert.Equal(t, want, got)
		}
	}
	assert.Greater(t, models, 3000)
}

func BenchmarkFirstUse(b *testing.B) {
	for _, provider := range []string{"openai", "azure", "bedrock", "openrouter"} {
		b.Run(provider, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				index(builtinText).Lookup(provider, "gpt-4o")
			}
		})
	}
}
