package extsort_test

import (
	"errors"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore/jsonlog/internal/extsort"
)

func input(texts []string, last error) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, text := range texts {
			if !yield(text, nil) {
				return
			}
		}
		if last != nil {
			yield("", last)
		}
	}
}

func collect(sorted iter.Seq2[string, error]) ([]string, error) {
	texts := []string{}
	for text, err := range sorted {
		if err != nil {
			return texts, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func TestSortAgreesWithASortInMemory(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		texts := make([]string, random.IntN(100))
		for i := range texts {
			texts[i] = strings.Repeat(string([]byte{byte(random.Uint32())}), []int{0, 1, 2, 300}[random.IntN(4)])
		}
		options := extsort.Options{Descending: random.IntN(2) == 0, Limit: random.IntN(2) * random.IntN(30), RunLength: 1 + random.IntN(40)}
		got, err := collect(extsort.Sort(input(texts, nil), options))
		require.NoError(t, err)

		if slices.Sort(texts); options.Descending {
			slices.Reverse(texts)
		}
		if options.Limit > 0 {
			texts = texts[:min(options.Limit, len(texts))]
		}
		require.Equal(t, texts, got, "%+v", options)
	}
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestOnlyALongResultNeedsAFile(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	letters := input(strings.Split("qwertyuiopasdfghjklzxcvbnm", ""), nil)
	got, err := collect(extsort.Sort(letters, extsort.Options{Limit: 3, RunLength: 6}))
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "c"}, got)

	_, err = collect(extsort.Sort(letters, extsort.Options{RunLength: 6}))
	assert.ErrorContains(t, err, "temporary file")
}

func TestAnErrorOfTheInputIsAllThatComes(t *testing.T) {
	broken := errors.New("broken")
	got, err := collect(extsort.Sort(input([]string{"b", "a", "c"}, broken), extsort.Options{RunLength: 2}))
	require.ErrorIs(t, err, broken)
	assert.Empty(t, got)
}
