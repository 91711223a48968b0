package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgressMakesWayForOtherOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		c := command{stderr: &statusLine{terminal: &screen}}
		c.startProgress("Quick").stop()

		progress := c.startProgress("Slow")
		progress.set("%d%%", 5)
		time.Sleep(progressInterval * 3 / 2)
		fmt.Fprintln(c.stderr, "a warning")
		time.Sleep(progressInterval)
		progress.stop()
		progress.stop()
		assert.Equal(t, "|Slow (0s): 5%|a warning\n|Slow (0s): 5%|", strings.ReplaceAll(screen.String(), eraseLine, "|"))
	})
}

func TestAFileGetsNoProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := os.Create(t.TempDir() + "/errors")
		require.NoError(t, err)
		defer f.Close()
		progress := command{stderr: withStatusLine(f)}.startProgress("Slow")
		time.Sleep(time.Minute)
		progress.stop()
		text, err := os.ReadFile(f.Name())
		require.NoError(t, err)
		assert.Empty(t, text)
	})
}
