package pattern_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/pattern"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"gpt-4o", "gpt-4o", true},
		{"gpt-4o", "gpt-4o-mini", false},
		{"claude-*", "claude-", true},
		{"claude-*", "Claude-3", false},
		{"claude-*", "my-claude-3", false},
		{"*", "meta-llama/Llama-3.1-8B:free", true},
		{"*/llama*:free", "a/b/llama3:free", true},
		{"gpt-4.?", "gpt-4.1", false},
		{"[a-z]*", "a", false},
		{"модель-*", "модель-é", true},
	} {
		assert.Equal(t, c.want, pattern.Match(c.pattern, c.name), "%s against %s", c.name, c.pattern)
	}
}

// words returns every text of up to length characters of an alphabet.
func words(alphabet string, length int) []string {
	all := []string{""}
	for i := 0; len(all[i]) < length; i++ {
		for _, c := range alphabet {
			all = append(all, all[i]+string(c))
		}
	}
	return all
}

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	names := words("ab", 6)
	for _, text := range words("ab*", 6) {
		oracle := regexp.MustCompile("^" + strings.ReplaceAll(text, "*", ".*") + "$")
		for _, name := range names {
			require.Equal(t, oracle.MatchString(name), pattern.Match(text, name), "%q against %q", name, text)
			require.Equal(t, text != "" && oracle.MatchString(name), pattern.NewList("other", text).Match(name), "%q in a list with %q", name, text)
		}
	}
}

func TestOnlyItsOwnNameMatchesANameThatCouldLeadElsewhere(t *testing.T) {
	for _, name := range []string{
		".", "..", "a/../b", "a/./b", "../a", "a/..", `a\..\b`, "a/%2e%2E/b", "a%2F..%5cb", "a/.%2e",
		"a,b", "a?b", "a#b", "a\n", "a\x00b", "a\x7f", "a\u0085",
	} {
		assert.False(t, pattern.Match("*", name), "%q", name)
		assert.True(t, pattern.Match(name, name), "%q", name)
	}
	for _, name := range []string{"gpt-4.1", "a..b", "a/.b/c.", "a/.../b", "a//b", "50%", "a%2", "a b", "us.anthropic.claude-v2:0"} {
		assert.True(t, pattern.Match("*", name), "%q", name)
	}
}

// A matcher that backtracks would not finish this.
func TestALongNameCostsNoBacktrackingAndNoAllocation(t *testing.T) {
	name, stars := strings.Repeat("a", 1<<20), strings.Repeat("*a", 40)
	miss := stars + "*b*"
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		if pattern.Match(miss, name) || !pattern.Match(stars, name) {
			t.Error("wrong result")
		}
	}))
}
