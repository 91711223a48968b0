package jsonlog

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestCallersThatComeDuringACommitShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		commits, results, answers := make(chan string), make(chan error), make(chan error, 4)
		c := committer{commit: func(lines []byte) error {
			commits <- string(lines)
			return <-results
		}}
		for _, line := range []string{"a", "b", "c", "d"} {
			go func() { answers <- c.add([]byte(line)) }()
			synctest.Wait()
		}
		assert.Equal(t, "a", <-commits)
		results <- nil
		assert.NoError(t, <-answers)

		assert.Equal(t, "bcd", <-commits)
		synctest.Wait()
		assert.Empty(t, answers, "nobody is answered before the commit ends")
		full := errors.New("full")
		results <- full
		for range 3 {
			assert.ErrorIs(t, <-answers, full)
		}
	})
}
