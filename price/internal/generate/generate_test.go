package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/price/internal/sheet"
)

func TestEmbeddedListIsCurrent(t *testing.T) {
	directive, err := os.ReadFile("../../builtin.go")
	require.NoError(t, err)
	dates := regexp.MustCompile(`-date (\S+)`).FindAllSubmatch(directive, -1)
	require.Len(t, dates, 2)

	want, err := generate(
		input{testserver.Reference(t, "prices/genai-prices.json"), string(dates[0][1])},
		input{testserver.Reference(t, "prices/litellm-prices.json"), string(dates[1][1])})
	require.NoError(t, err)
	got, err := os.ReadFile("../../builtin.txt")
	require.NoError(t, err)
	assert.Equal(t, strings.Split(want, "\n"), strings.Split(string(got), "\n"), "run go generate in price")
}

func TestSecondListAddsDetailOnlyWhereItAgrees(t *testing.T) {
	first, err := sheet.ParseText(`source=first
[acme]
same input=1 output=2
other input=1 output=2
cut input=4 output=8
cut input=2 output=4 from=2026-01-01
`)
	require.NoError(t, err)
	second, err := sheet.ParseText(`source=second
[acme]
same input=1 output=2 tier.flex=0.5 max_output=10
eu.same input=3 output=6
other, other-2025-01-01 input=1 output=3 tier.flex=0.5
cut input=4 output=8 cache_read=1 tier.flex=0.5
new input=5 output=5
`)
	require.NoError(t, err)
	assert.Equal(t, `source=second
eu.same input=3 output=6
new input=5 output=5
source=first
cut input=4 output=8 cache_read=1 tier.flex=0.5
cut input=2 output=4 tier.flex=0.5 from=2026-01-01
other,other-2025-01-01 input=1 output=2
same input=1 output=2 max_output=10 tier.flex=0.5
`, merge(first, second).Section("acme").Text())
}
