package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func showPrices(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var stdout strings.Builder
	c := command{flags: flag.NewFlagSet("prices", flag.ContinueOnError), args: args, stdout: &stdout, stderr: t.Output()}
	err := c.prices(t.Context())
	return stdout.String(), err
}

func priceFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "prices.txt")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestPricesShowsThePriceAndItsSource(t *testing.T) {
	out, err := showPrices(t, "tts-1")
	require.NoError(t, err)
	assert.Regexp(t, `^source +builtin\S+\ncharacters  \$15 per million\n$`, out)

	file := priceFile(t, "source=contract\n[acme]\nmarkup=10%\nprod -> m region=eu\n"+
		"m input=2 web_search=0.01 region.eu=1.1 max_output=100\n[ollama]\n* free")
	out, err = showPrices(t, "-provider", "acme", "-prices", file, "prod")
	require.NoError(t, err)
	assert.Equal(t, `source      contract
input       $2 per million tokens
max_output  100 tokens
region.eu   1.1 times the price
web_search  $0.01 each
region      eu
markup      +10% on all of these
`, out)

	out, err = showPrices(t, "-provider", "ollama", "-prices", file, "llama3")
	require.NoError(t, err)
	assert.Equal(t, "source  contract\nprice   free\n", out)

	out, err = showPrices(t, "-prices", file, "gpt-4o")
	require.NoError(t, err)
	assert.Contains(t, out, "builtin@")
}

func TestPricesNamesMistakes(t *testing.T) {
	for want, args := range map[string][]string{
		"name a model":                    nil,
		"name its provider":               {"llama3"},
		`no price for "gpt-4o" at "vllm"`: {"-provider", "vllm", "gpt-4o"},
		"prices.txt: price list: line 2":  {"-prices", priceFile(t, "\nm input=-1"), "m"},
	} {
		_, err := showPrices(t, args...)
		assert.ErrorContains(t, err, want)
	}
}
