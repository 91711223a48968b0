package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/meter"
)

func TestRequestsAreRoutedByModelAndThenByProvider(t *testing.T) {
	all, err := parseRoutes("routes.json", []byte(`{
		"*":         {"url": "http://rest"},
		"anthropic": {"url": "http://a", "models": ["claude-*", "claude-opus"]},
		"bedrock":   {"url": "http://b", "models": ["*claude*"]},
		"openai":    {"url": "http://o"}}`))
	require.NoError(t, err)
	for asked, want := range map[[2]string]string{
		{"openai", "claude-x"}: "anthropic", {"", "us.claude"}: "bedrock", {"openai", "gpt"}: "openai", {"mine", "gpt"}: "mine",
	} {
		a := meter.Attribution{Provider: asked[0], RequestedModel: asked[1]}
		all.attribute(nil, &a)
		assert.Equal(t, want, a.Provider)
	}
	assert.Equal(t, "http://rest", all.find("mine", "gpt").URL)
	assert.Equal(t, []string{"claude-opus"}, all.knownModels())
}

func TestAnErrorInTheRoutesFileGivesItsLine(t *testing.T) {
	for line, want := range map[string]string{
		`"url": "http://b",}`:            "invalid character",
		`"url": 5}`:                      "cannot unmarshal number",
		`"url": "b"}`:                    "must start with http://",
		`"ulr": "http://b"}`:             `unknown field "ulr"`,
		`"prices": {"m": {"Inptu": 1}}}`: `unknown field "Inptu"`,
		`"url": "http://b", "prices": {"m": {"Input": -1}}}`: "the price of m",
		`"url": "http://b", "models": "claude-*"}`:           "cannot unmarshal string",
		`"url": "http://b"}, "a": {"url": "http://b"}`:       "it is there twice",
	} {
		text := "{\n\"a\": {\"url\": \"http://a\"},\n\"b\": {\n" + line + "\n}"
		_, err := parseRoutes("routes.json", []byte(strings.ReplaceAll(text, "\n", "\r\n")))
		assert.ErrorContains(t, err, "routes.json: line 4: ", line)
		assert.ErrorContains(t, err, want)
	}
	for _, text := range []string{"", "[]"} {
		_, err := parseRoutes("routes.json", []byte(text))
		assert.ErrorContains(t, err, "line 1")
	}
}
