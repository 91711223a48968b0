//go:build unix

package inflight_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/inflight"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/spool"
)

// newNotes also returns a function that gives what a recovery would find if the process
// died now.
func newNotes(t *testing.T) (*inflight.Notes, func() []string) {
	t.Helper()
	path, log := t.TempDir(), slog.New(slog.DiscardHandler)
	dir, err := spool.New(path, log)
	require.NoError(t, err)
	return inflight.New(dir, log), func() (found []string) {
		synctest.Wait()
		files, _ := filepath.Glob(filepath.Join(path, "*"))
		for _, file := range files {
			text, _ := os.ReadFile(file)
			for _, r := range inflight.Recover(append(text, "final\t1\t{\"torn"...)) {
				found = append(found, fmt.Sprint(r.Event.RequestID, "=", r.Event.OutputTokens))
			}
		}
		return found
	}
}

func TestTheNotesFollowARequestFromEstimateToFinalEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes, recovered := newNotes(t)
		var tokens atomic.Int64
		long := notes.Track(func() usagestore.Event { return usagestore.Event{RequestID: "long", OutputTokens: tokens.Add(10)} })
		short := notes.Track(nil)
		short.Finish(record.New(&usagestore.Event{RequestID: "short"}))
		short.Done()
		assert.Empty(t, recovered(), "nothing is written on a request's path")

		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{"long=30"}, recovered())

		long.Finish(record.New(&usagestore.Event{RequestID: "amended", OutputTokens: 99}))
		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{"amended=99"}, recovered(), "it is kept until its write has ended")

		long.Done()
		time.Sleep(time.Second)
		assert.Empty(t, recovered())
	})
}

func TestARequestThatOutlivesCloseStaysNotedUntilItIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes, recovered := newNotes(t)
		request := notes.Track(func() usagestore.Event { return usagestore.Event{RequestID: "r", OutputTokens: 1} })
		notes.Close()
		assert.Equal(t, []string{"r=1"}, recovered())
		request.Finish(record.New(&usagestore.Event{RequestID: "r"}))
		request.Done()
		assert.Empty(t, recovered())
	})
}

func TestARequestThatEndsWhileItIsBeingNotedHasOnlyItsFinalEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes, recovered := newNotes(t)
		var request *inflight.Request
		ready := make(chan struct{})
		request = notes.Track(func() usagestore.Event {
			<-ready
			request.Finish(record.New(&usagestore.Event{RequestID: "r", OutputTokens: 99}))
			return usagestore.Event{RequestID: "r", OutputTokens: 1}
		})
		close(ready)
		time.Sleep(time.Second)
		assert.Equal(t, []string{"r=99"}, recovered())
		request.Done()
		notes.Close()
	})
}

func TestAFileThatIsKeptForOneRequestHasNoStaleEstimateOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes, recovered := newNotes(t)
		defer notes.Close()
		var tokens atomic.Int64
		slow := notes.Track(func() usagestore.Event { return usagestore.Event{RequestID: "slow"} })
		defer slow.Done()
		other := notes.Track(func() usagestore.Event { return usagestore.Event{RequestID: "other", OutputTokens: tokens.Add(10)} })
		time.Sleep(1500 * time.Millisecond)
		slow.Finish(record.New(&usagestore.Event{RequestID: "slow", OutputTokens: 1}))

		time.Sleep(time.Second)
		assert.ElementsMatch(t, []string{"slow=1", "other=20"}, recovered())
		other.Finish(record.New(&usagestore.Event{RequestID: "amended", OutputTokens: 99}))
		assert.ElementsMatch(t, []string{"slow=1", "amended=99"}, recovered())
		other.Done()
		time.Sleep(time.Second)
		assert.Equal(t, []string{"slow=1"}, recovered())
	})
}

func TestARequestThatEndsBetweenTwoFilesIsRecoveredOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes, recovered := newNotes(t)
		defer notes.Close()
		estimates := make(chan usagestore.Event)
		request := notes.Track(func() usagestore.Event { return <-estimates })
		defer request.Done()
		estimates <- usagestore.Event{RequestID: "r", OutputTokens: 1}
		time.Sleep(1500 * time.Millisecond) // the second round now waits for its estimate

		request.Finish(record.New(&usagestore.Event{RequestID: "amended", OutputTokens: 99}))
		estimates <- usagestore.Event{RequestID: "r", OutputTokens: 2}
		assert.Equal(t, []string{"amended=99"}, recovered())
	})
}

func TestARequestThatEndsWithoutAnEventLeavesNoEstimate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes, recovered := newNotes(t)
		defer notes.Close()
		request := notes.Track(func() usagestore.Event { return usagestore.Event{RequestID: "r"} })
		time.Sleep(1500 * time.Millisecond)
		request.Done()
		assert.Empty(t, recovered())
	})
}
